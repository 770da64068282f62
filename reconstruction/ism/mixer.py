"""A small network that decides, place by place, how far a deconvolution can be believed.

It draws no picture of its own. It weighs the solver's estimates, early and late, and blurred
copies of the last, so it has nothing to work with but what the counts put there.
"""

import itertools
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from reconstruction.ism.blurring import LEAST_PHOTONS, blurred, with_border
from reconstruction.ism.consistency import within_reason
from reconstruction.weights import load_for_use

NAME = "mixer-1"  # as results name it
WEIGHTS = Path(__file__).with_name("mixer.safetensors")
ESTIMATES = 5
_BLURS_IN_PSF_WIDTHS = (0.25, 0.5, 1.0, 2.2)
_LIGHT_BLUR = 2  # which of those gives the local level of the light
_WIDTHS = (32, 48, 64)
_FEATURES = 2 * ESTIMATES + 5
_CANDIDATES = ESTIMATES + len(_BLURS_IN_PSF_WIDTHS)
_MOST_LOG_GAIN = 1.0


class Mixed(NamedTuple):
    """Images (batch, y, x) in photons."""

    focus: Tensor
    uncertainty: Tensor  # the error to expect in `focus`, as a root mean square


class Mixer(nn.Module):
    """A U-Net of three levels, the first of which has half the image's pixels each way."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.fine = _convolutions(4 * _FEATURES, fine, fine)
        self.middle = _convolutions(fine, middle, middle, stride=2)
        self.coarse = _convolutions(middle, coarse, coarse, middle, stride=2)
        self.middle_out = _convolutions(middle, middle, fine)
        self.fine_out = _convolutions(fine, fine, fine)
        self.head = nn.Conv2d(fine, 4 * (_CANDIDATES + 2), 1)

    def forward(
        self, estimates: Tensor, background: Tensor, psf_width_px: Tensor, updates: Tensor
    ) -> Mixed:
        """From in-focus estimates (batch, ESTIMATES, y, x) and the last background, in photons.

        The others have a number for each of the batch: the PSF's full width at half its maximum,
        and how far the last estimate has gone.
        """
        images, scanned = with_border(torch.cat([estimates, background[:, None]], dim=1))
        estimates, background = images.split([ESTIMATES, 1], dim=1)
        psf_width_px, updates = psf_width_px.view(-1, 1, 1, 1), updates.view(-1, 1, 1, 1)
        sigmas_px = torch.cat([share * psf_width_px for share in _BLURS_IN_PSF_WIDTHS], dim=1)
        softened = blurred(estimates[:, -1:], sigmas_px)
        haze = blurred(background, psf_width_px)
        area_px = psf_width_px.square()
        level = softened[:, _LIGHT_BLUR, None]
        light = level + haze + LEAST_PHOTONS / area_px

        features = _features(estimates, level, haze, light, area_px, updates)
        answers = self._answers(features)
        choices, log_gain, log_error = answers.split([_CANDIDATES, 1, 1], dim=1)
        candidates = torch.cat([estimates, softened], dim=1)
        mixture = (choices.softmax(dim=1) * candidates).sum(dim=1, keepdim=True)
        log_gain = _MOST_LOG_GAIN * log_gain.tanh()
        if not self.training:
            log_gain = within_reason(log_gain, mixture, psf_width_px)
        focus = mixture * log_gain.exp()
        uncertainty = light * (log_error.clamp(-8, 4) - 1).exp()
        return Mixed(focus[:, 0, *scanned], uncertainty[:, 0, *scanned])

    def _answers(self, features: Tensor) -> Tensor:
        packed = functional.pixel_unshuffle(features, 2)
        fine = self.fine(packed.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        middle = self.middle_out(middle + _doubled(self.coarse(middle)))
        fine = self.fine_out(fine + _doubled(middle))
        return functional.pixel_shuffle(self.head(fine), 2).contiguous().float()


@cache
def trained_mixer() -> Mixer:
    """The one that `app.networks.train_mixer` made."""
    mixer = Mixer()
    load_for_use(mixer, WEIGHTS)
    return mixer


def _convolutions(*widths: int, stride: int = 1) -> nn.Sequential:
    """The stride is the first one's."""
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        layers += [nn.Conv2d(before, after, 3, 1 if layers else stride, 1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _doubled(images: Tensor) -> Tensor:
    return functional.interpolate(images, scale_factor=2, mode="nearest")


def _features(
    estimates: Tensor, level: Tensor, haze: Tensor, light: Tensor, area_px: Tensor, updates: Tensor
) -> Tensor:
    """Each is near 1 whatever the brightness, which has a feature of its own."""
    shares = (torch.cat([estimates, level, haze], dim=1) / light).sqrt() - 0.7
    # What each estimate adds to the one before it, beside the shot noise in a PSF's area.
    steps = torch.cat([level, estimates], dim=1).diff(dim=1) * (area_px / light).sqrt()
    photons = (light * area_px).log().clamp_max(13) / 3 - 2
    conditions = [(area_px / 16).log() / 2, (updates / 100).log()]
    evenly = [condition.expand_as(photons) for condition in conditions]
    return torch.cat([shares, steps / (4 + steps.abs()).sqrt() / 4, photons, *evenly], dim=1)
