"""Finding each rescan galvo's lag and amplitude, from the light that passes the rolling shutter.

The line is sharpest in the middle of the slit that the shutter leaves open. The light hardly
changes until the line leaves the slit, so the best value lies midway between the two at which it
does. The lag is swept first, on the middle rows, which no error of the amplitude reaches. The
amplitude follows, on the top and bottom rows, and then the lag again, on all of them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from acquisition.experiment import Experiment
from acquisition.kinds.transim.geometry import PlaneGeometry
from acquisition.kinds.transim.microscope import TransimMicroscope
from acquisition.kinds.transim.rig import SweepTuning, TransimRig, TransimSettings
from acquisition.microscope import Microscope
from acquisition.settings import Settings
from acquisition.validation import validated
from app.kinds.transim.trials import BANDS, BandLight, Trial, TrialRun
from app.rigs.files import plain_key
from app.rigs.settings_files import in_first_colour
from app.tuning import GalvoTuning, Play, TuningCurve, TuningSweep
from reconstruction.plateaus import Plateau, find_plateaus

Floats = NDArray[np.float64]
Light = Mapping[tuple[str, str], BandLight]  # by camera and band

_SWEEPS = 3
_FEWEST_ROWS = 128
_LONGEST_REACH_US = 5000
_SLITS_IN_A_FRAME = 20  # at least, or the line could not leave the slit in the outer bands
_NARROWEST_SLIT_ROWS = 16  # to plan with, since the line itself is several rows wide
_STEPS_IN_A_SLIT = 4
_AMPLITUDE_REACH = 0.1  # as a share of the present one
_OUTER_BANDS_AT = np.mean(BANDS["bottom"]) - 0.5  # from the centre, as a share of the rows
_LEAST_RISE = 12  # times the noise, which by itself spans about 4
_MOST_DISAGREEMENT = 0.25  # between the bands' lags, as a share of the slit
_LEAST_WIDTH = 0.6  # of a peak, as a share of the slit; a narrower one has another cause


class _NotFound(Exception):
    """The curves show no value that can be trusted. The message says why."""


def tune(microscope: Microscope, settings: Settings, play: Play, reach_us: float) -> GalvoTuning:
    """Sweep the rescan galvos of an open TranSIM. Its rig is left as it is.

    Settings that cannot work are refused before any light. Curves that show no best value are
    returned with the `problem`.
    """
    assert isinstance(microscope, TransimMicroscope) and isinstance(settings, TransimSettings)
    if not 0 < reach_us <= _LONGEST_REACH_US:
        raise SettingsError(f"reach_us must be above 0 and at most 5000, not {reach_us:g}")
    tuner = _Tuner(microscope, _for_tuning(settings), play)
    try:
        tuner.sweep_lag_coarsely(reach_us)
        tuner.sweep_amplitude()
        tuner.sweep_lag_finely()
    except _NotFound as error:
        return GalvoTuning(sweeps=tuple(tuner.sweeps), problem=f"{error}. Nothing was saved")
    lag_us = {camera: round(value, 1) for camera, value in tuner.lag_us.items()}
    amplitude = {camera: round(value, 4) for camera, value in tuner.amplitude.items()}
    return GalvoTuning(
        sweeps=tuple(tuner.sweeps),
        lag_us=lag_us,
        amplitude=amplitude,
        rig_values=_rig_values(microscope.rig, settings, lag_us, amplitude),
    )


def _for_tuning(settings: TransimSettings) -> TransimSettings:
    """One point with no stimuli, on all the rows, with a slit that is narrow enough."""
    values = in_first_colour(settings.model_dump())
    frame_ms = settings.rows * settings.line_interval_us / 1e3
    values["exposure_ms"] = min(settings.exposure_ms, frame_ms / _SLITS_IN_A_FRAME)
    values["temporal_compression"] = 1
    settings = validated(TransimSettings, values, "settings")
    if settings.power_mw == 0:
        raise SettingsError(f"{settings.power_setting} is 0, and tuning the galvos needs light")
    if settings.rows < _FEWEST_ROWS:
        raise SettingsError(f"rows must be at least {_FEWEST_ROWS} to tune the galvos")
    return settings


class _Tuner:
    """Holds the best values so far, by camera. Each sweep is centred on them and improves them."""

    def __init__(
        self, microscope: TransimMicroscope, settings: TransimSettings, play: Play
    ) -> None:
        self._microscope = microscope
        self._settings = settings
        self._play = play
        plan = Experiment(microscope, settings, frames=1).plan
        assert isinstance(plan.geometry, PlaneGeometry)
        self._focus_um = plan.point.z_um
        self._period_us = plan.frame_period_s * 1e6
        view = plan.geometry.cameras[0]
        rows = plan.geometry.frame_shape[0] * plan.geometry.binning
        self._frame_us = rows * view.line_interval_us
        self._exposure_us = view.exposure_ms * 1e3
        self._slit_us = max(self._exposure_us, _NARROWEST_SLIT_ROWS * view.line_interval_us)

        rig = microscope.rig
        galvos = rig.tuned_galvos(settings)
        self._scan = galvos[rig.scan_galvo.channel]
        self._rescans = {camera.name: galvos[camera.rescan_galvo.channel] for camera in rig.cameras}
        self.lag_us = {
            camera: galvo.lag_us + galvo.phase_deg / 360 * self._period_us
            for camera, galvo in self._rescans.items()
        }
        self.amplitude = {camera: galvo.amplitude for camera, galvo in self._rescans.items()}
        self.sweeps: list[TuningSweep] = []

    def sweep_lag_coarsely(self, reach_us: float) -> None:
        advice = "The lag may lie further off: change lag_us, or tune with a longer --reach-us"
        self._sweep_lag("Lag, middle rows", reach_us + self._slit_us, ["middle"], advice)
        self._mark_best(self.lag_us)

    def sweep_amplitude(self) -> None:
        """The line's delay at a row is linear in 1 / amplitude, so the trials are even in that."""
        slit = self._slit_us / (_OUTER_BANDS_AT * self._frame_us)
        slowings = 1 + _steps(_AMPLITUDE_REACH + slit, slit / _STEPS_IN_A_SLIT)
        advice = "Correct its amplitude or um_per_volt roughly by hand"
        refusals = [self._refusal(0, 1 / slowing) for slowing in slowings]
        if refusal := next(filter(None, reversed(refusals)), ""):
            advice = f"The sweep was cut short, since {refusal}"
            slowings = slowings[[not refusal for refusal in refusals]]
        if len(slowings) == 0:
            raise _NotFound(f"the amplitude cannot be swept, since {refusal}")
        light = self._measure([self._trial(0, 1 / slowing) for slowing in slowings])
        light = {key: _as_at_one_speed(band, slowings) for key, band in light.items()}
        bands = ["top", "bottom"]
        tried = {camera: now / slowings for camera, now in self.amplitude.items()}
        self._keep_curves("Amplitude, outer rows", "amplitude", tried, light, bands)
        for camera in self._rescans:
            swept = f"amplitude from {tried[camera].min():.2f} to {tried[camera].max():.2f}"
            # What is left of the lag's error moves these two by as much, in opposite ways.
            top, bottom = (_plateau(slowings, light, camera, band, swept, advice) for band in bands)
            self.amplitude[camera] /= (top.centre + bottom.centre) / 2
        self._mark_best(self.amplitude)

    def sweep_lag_finely(self) -> None:
        advice = "The sample or the mirror changed during the tuning, so try again"
        found = self._sweep_lag("Lag, all rows", 1.25 * self._slit_us, list(BANDS), advice)
        for camera, plateaus in found.items():
            apart_us = np.ptp([plateau.centre for plateau in plateaus])
            if apart_us > _MOST_DISAGREEMENT * self._slit_us:
                raise _NotFound(
                    f"the top, middle and bottom rows of {camera} need lags that are "
                    f"{apart_us:.0f} µs apart, so its sweep is not straight. Lower rate_hz"
                )
            if min(plateau.width for plateau in plateaus) < _LEAST_WIDTH * self._exposure_us:
                raise _NotFound(
                    f"the peak of the light on {camera} is narrower than its slit. "
                    "Use a steady sample, such as a dye"
                )
            if self.lag_us[camera] < 0:
                raise _NotFound(
                    f"the rescan galvo of {camera} would need a lag of "
                    f"{self.lag_us[camera]:.0f} µs, and no mirror is early. "
                    "Check its offset_v and shift_um"
                )
        self._mark_best(self.lag_us)

    def _sweep_lag(
        self, title: str, reach_us: float, bands: Sequence[str], advice: str
    ) -> dict[str, list[Plateau]]:
        """Returns each camera's peak in each of those bands."""
        offsets_us = _steps(reach_us, self._slit_us / _STEPS_IN_A_SLIT)
        if np.ptp(offsets_us) >= self._period_us:
            raise SettingsError(
                f"a sweep of the lag over {np.ptp(offsets_us):.0f} µs is longer than a volume: "
                "lower rate_hz, or give a shorter reach"
            )
        for offset_us in offsets_us:
            if refusal := self._refusal(offset_us, 1):
                raise SettingsError(refusal)
        light = self._measure([self._trial(offset_us, 1) for offset_us in offsets_us])
        tried = {camera: now_us + offsets_us for camera, now_us in self.lag_us.items()}
        self._keep_curves(title, "lag, µs", tried, light, bands)
        found = {}
        for camera, lags_us in tried.items():
            swept = f"lag from {lags_us[0]:.0f} to {lags_us[-1]:.0f} µs"
            found[camera] = [_plateau(lags_us, light, camera, b, swept, advice) for b in bands]
            self.lag_us[camera] = float(np.mean([plateau.centre for plateau in found[camera]]))
        return found

    def _trial(self, offset_us: float, scale: float) -> Trial:
        """The scan galvo changes with the others, so that the picture stays where it is."""
        trial = {}
        scan_lag_us = self._scan.lag_us + self._scan.phase_deg / 360 * self._period_us
        wanted = [(self._scan, scan_lag_us, self._scan.amplitude)]
        for camera, galvo in self._rescans.items():
            wanted.append((galvo, self.lag_us[camera], self.amplitude[camera]))
        for galvo, lag_us, amplitude in wanted:
            phase_deg = 360 * (lag_us + offset_us - galvo.lag_us) / self._period_us
            values = {
                "amplitude": amplitude * scale,
                "phase_deg": math.remainder(phase_deg, 360),
                "shift_um": galvo.shift_um,
            }
            trial[galvo.channel] = validated(SweepTuning, values, galvo.channel)
        return trial

    def _refusal(self, offset_us: float, scale: float) -> str:
        """Why the galvos cannot play that trial, or nothing. Nothing moves or lights."""
        settings = self._settings.at_point(self._focus_um, colour=0)
        try:
            trial = self._trial(offset_us, scale)
            self._microscope.prepare(settings.model_copy(update={"sweeps": trial}), frames=1)
        except SettingsError as error:
            return str(error)
        return ""

    def _measure(self, trials: Sequence[Trial]) -> Light:
        trial_run = TrialRun(self._microscope, self._settings, trials)
        self._play(trial_run.run, len(self.sweeps), _SWEEPS)
        return trial_run.light()

    def _keep_curves(
        self, title: str, axis: str, tried: Mapping[str, Floats], light: Light, bands: Sequence[str]
    ) -> None:
        curves = []
        for camera, values in tried.items():
            counts = np.mean([light[camera, band].counts for band in bands], axis=0)
            above = counts - counts.min()
            curves.append(
                TuningCurve(camera=camera, tried=(*values.tolist(),), light=(*above.tolist(),))
            )
        self.sweeps.append(TuningSweep(title=title, axis=axis, curves=tuple(curves)))

    def _mark_best(self, best: Mapping[str, float]) -> None:
        sweep = self.sweeps[-1]
        curves = tuple(replace(curve, best=best[curve.camera]) for curve in sweep.curves)
        self.sweeps[-1] = replace(sweep, curves=curves)


def _steps(reach: float, longest_step: float) -> Floats:
    """Even steps from -reach to reach, with one at 0."""
    each_way = math.ceil(round(reach / longest_step, 6))
    return np.linspace(-reach, reach, 2 * each_way + 1)


def _as_at_one_speed(light: BandLight, slowings: Floats) -> BandLight:
    """A slower line lights each row for longer, which would pull the peak to low amplitudes."""
    return replace(light, counts=(light.counts - light.counts.min()) / slowings)


def _plateau(
    places: Floats, light: Light, camera: str, band: str, swept: str, advice: str
) -> Plateau:
    """The one peak of that band's light. `advice` is for a peak that the sweep did not cover."""
    measured = light[camera, band]
    rows = f"the {band} rows of {camera}"
    if np.ptp(measured.counts) <= _LEAST_RISE * measured.noise:
        raise _NotFound(
            f"{rows} saw no line at any {swept}. Check the laser, and that the sample fills that "
            f"camera's planes. {advice}"
        )
    plateau, *others = find_plateaus(places, measured.counts)
    if others:
        raise _NotFound(
            f"the light on {rows} has several peaks. Use a steady sample, such as a dye"
        )
    if math.isinf(plateau.width):
        raise _NotFound(f"the light on {rows} peaks at the edge of the swept {swept}. {advice}")
    return plateau


def _rig_values(
    rig: TransimRig,
    settings: TransimSettings,
    lag_us: Mapping[str, float],
    amplitude: Mapping[str, float],
) -> dict[str, Any]:
    """The lag takes the place of any phase, and holds only with the shift that it was found at."""
    galvos = rig.tuned_galvos(settings)
    cameras = {}
    starting_sweeps = {}
    for camera in rig.cameras:
        channel = camera.rescan_galvo.channel
        tuning = {
            "amplitude": amplitude[camera.name],
            "phase_deg": 0.0,
            "shift_um": galvos[channel].shift_um,
        }
        galvo = {"lag_us": lag_us[camera.name], **tuning}
        cameras[plain_key(camera.name)] = {"rescan_galvo": galvo}
        if channel in rig.settings.sweeps:  # or they would overrule the galvo's own
            starting_sweeps[channel] = tuning
    if starting_sweeps:
        return {"cameras": cameras, "settings": {"sweeps": starting_sweeps}}
    return {"cameras": cameras}
