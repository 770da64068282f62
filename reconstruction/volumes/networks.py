"""What the networks that fill in between planes share. Each corrects linear interpolation."""

import torch
from torch import Tensor, nn
from torch.nn import functional

State = tuple[Tensor, ...]  # what a network remembers of the volumes before


class Network(nn.Module):
    """Takes sparse (batch, plane, y, x) to dense (batch, (plane - 1) * factor + 1, y, x)."""

    size: tuple[object, ...]  # what, besides its factor, it was built with
    grid_px: int  # the side of a cell at its coarsest level
    reach_px: int  # how far around a pixel it looks, near enough for tiles not to show
    tile_px: int
    remembers = False
    fills_gaps_alone = False  # so that one gap costs only its share of a volume

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(
        self,
        sparse: Tensor,
        state: State = (),
        gaps: range | None = None,
        survey: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        """With `gaps`, it gives only those, and the planes at their ends.

        A tile is given the `survey` of its whole planes.
        """
        _, planes, height, width = sparse.shape
        gaps = gaps or range(planes - 1)
        if survey is None:
            survey = self.survey(sparse, gaps)
        dense, state = self.fill_gaps(self.padded(sparse), state, gaps, survey)
        return dense[..., :height, :width], state

    def survey(self, sparse: Tensor, gaps: range) -> Tensor | None:
        """What it learns from whole planes, if anything."""
        return None

    def padded(self, sparse: Tensor) -> Tensor:
        """With sides that are multiples of `grid_px`."""
        height, width = sparse.shape[-2:]
        padding = (0, -width % self.grid_px, 0, -height % self.grid_px)
        return functional.pad(sparse, padding, mode="replicate") if any(padding) else sparse

    def fill_gaps(
        self, sparse: Tensor, state: State, gaps: range, survey: Tensor | None
    ) -> tuple[Tensor, State]:
        """As `forward`, for a volume whose sides are multiples of `grid_px`."""
        dense, state = self.fill(sparse, state)
        return dense[:, gaps.start * self.factor : gaps.stop * self.factor + 1], state

    def fill(self, sparse: Tensor, state: State) -> tuple[Tensor, State]:
        """All gaps of such a volume, for a network that cannot leave any out."""
        raise NotImplementedError


def linear(sparse: Tensor, factor: int) -> Tensor:
    """Plain interpolation along the planes of (batch, plane, y, x)."""
    batch, planes, height, width = sparse.shape
    shares = torch.arange(factor, device=sparse.device)[:, None, None] / factor
    dense = sparse.new_empty((batch, (planes - 1) * factor + 1, height, width))
    gaps = dense[:, :-1].unflatten(1, (planes - 1, factor))  # (batch, gap, place in it, y, x)
    torch.lerp(sparse[:, :-1, None], sparse[:, 1:, None], shares, out=gaps)
    dense[:, -1] = sparse[:, -1]
    return dense
