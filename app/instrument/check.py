"""Opening every device of a rig with the light off, and saying what was found."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from acquisition.accessories import Positions
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.experiment import Experiment
from acquisition.files.disk import free_bytes, size_text
from acquisition.files.journal import JournaledFile
from acquisition.files.writer import COMMIT_PERIOD_S
from acquisition.microscope import Microscope
from acquisition.rig import Rig
from acquisition.ring import aligned_blocks
from acquisition.validation import AnyPath, as_path
from app.errors import Cancelled, describe
from app.instrument.self_test.dark_run import DarkRun
from app.instrument.self_test.report import check_report_name, report_text, save_report
from app.log import keeping_log, log
from app.rigs.devices import Assembly
from app.rigs.files import RigFile, load_rig, rig_text
from app.rigs.signal_wording import describe_input, describe_output
from drivers.focus import Focus

REPORT = "report"  # the part of the finding that names it
_DISK_TEST_S = 1.5
_DISK_TEST_BYTES = 1_500_000_000
_DISK_MARGIN = 1.25
_READING_ERROR_UM = 0.1


@dataclass(frozen=True)
class Finding:
    """What a check found out about one part of a rig."""

    part: str
    good: bool
    text: str  # what was found, or what to fix

    def __str__(self) -> str:
        verdict = "ok" if self.good else "FIX"
        return f"{self.part:<17} {verdict:<4} {self.text}"


def check(
    rig: str,
    folder: Path,
    *,
    exercise: bool = False,
    report: Path | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Generator[Finding, None, None]:
    """One failing device does not hide the others. Nothing lights.

    With `exercise`, a short dark acquisition follows, in which only the mirrors move. A report
    is then saved, as it is whenever one is named, and the last finding says where.
    """
    file = load_rig(rig)
    text_of_rig = rig_text(rig)
    if report:
        check_report_name(report)
    lines = []
    with keeping_log():
        log.info("checking %s", rig)
        with closing(_findings(file, folder, exercise, should_stop)) as findings:
            for finding in findings:
                lines.append(str(finding))
                yield _logged(finding)

        def save() -> str:
            path = save_report(report_text(rig, file.rig, text_of_rig, lines), folder, report)
            return f"saved as {path.absolute()}"

        if exercise or report:
            yield _logged(_finding(REPORT, save))


def check_rig(
    rig: AnyPath, folder: AnyPath = ".", exercise: bool = False, report: AnyPath | None = None
) -> list[Finding]:
    """Open every device of a rig with the light off, and say what was found and what to fix.

    Args:
        rig: The name of a simulated rig, such as "sim-ism", or the path of a rig file.
        folder: Where recordings will go. Its speed is tested for a second or two.
        exercise: Whether to test the devices in a short dark acquisition too, and save a report
            in `folder`. The mirrors move; the stage, wheel and focus do not.
        report: A new text file to save the report as.

    Returns:
        A finding for each part, with its name as `part`, whether it is `good`, and a `text`. A
        device that fails does not raise, and does not hide the others.

    Example:
        >>> findings = photonloom.check("sim-ism")
        >>> [finding.part for finding in findings if not finding.good]
        []
    """
    report_path = None if report is None else as_path(report)
    findings = check(str(rig), as_path(folder).absolute(), exercise=exercise, report=report_path)
    with closing(findings):  # so that an interrupted script closes its devices at once
        return list(findings)


def check_compute() -> Iterator[Finding]:
    def describe_device() -> str:
        from reconstruction import compute

        return compute.describe_device()

    yield _finding("compute", describe_device)


def _findings(
    file: RigFile, folder: Path, exercise: bool, should_stop: Callable[[], bool]
) -> Generator[Finding, None, None]:
    with ExitStack() as devices:
        assembly = Assembly(file, {}, devices)
        try:
            yield from _try_rig(file, assembly, folder, exercise, should_stop)
        except Cancelled:
            yield Finding("check", False, "cancelled, so the rest was not checked")
        try:
            devices.close()
        except Exception as error:
            yield Finding("closing", False, describe(error))


def _try_rig(
    file: RigFile, assembly: Assembly, folder: Path, exercise: bool, should_stop: Callable[[], bool]
) -> Iterator[Finding]:
    rate_bytes_s = 0.0
    microscope: Microscope | None = None

    def checkpoint() -> None:
        if should_stop():
            raise Cancelled

    def try_settings() -> str:
        nonlocal rate_bytes_s, microscope
        microscope = assembly.microscope()
        _try_positions(microscope)
        plan = Experiment(microscope, microscope.rig.settings_with({}), 1).plan
        rate_bytes_s = plan.bytes_per_frame / plan.frame_period_s
        return f"{1 / plan.frame_period_s:.3g} frames a second, {rate_bytes_s / 1e6:.0f} MB/s"

    failed = []
    for name in assembly.names:
        checkpoint()
        finding = _finding(name, partial(assembly.open, name))
        if not finding.good:
            failed.append(name)
        yield finding
    if "daq" not in failed:
        yield from _signals(file.rig)
    if not failed:
        checkpoint()
        finding = _finding("settings", try_settings)
        if not finding.good:
            failed.append("settings")
        yield finding
    if misfit := file.kind.misfit_in(file):
        advice = "measure it again, or use `photonloom revert-calibration`"
        yield Finding("calibration", False, f"{misfit}: {advice}")
    yield _finding("disk", lambda: _try_disk(folder, rate_bytes_s, checkpoint))
    if exercise and failed:
        yield Finding("dark run", False, f"not tried, since it needs: {', '.join(failed)}")
    elif exercise:
        steps = file.kind.self_test.load()
        for step in steps(microscope, DarkRun(should_stop)):
            checkpoint()
            finding = _finding(step.part, step.attempt)
            if step.simulated:
                finding = replace(finding, text=f"simulated: {finding.text}")
            yield finding


def _signals(rig: Rig) -> Iterator[Finding]:
    """As the rig file has them. No output is tried, since an animal may be at its other end."""
    for name, output in rig.outputs.items():
        yield Finding(f"output {name}", True, describe_output(output))
    for name, described in rig.inputs.items():
        yield Finding(f"input {name}", True, describe_input(described))


def _try_positions(microscope: Microscope) -> None:
    """Those that the starting settings may not use."""
    accessories = microscope.accessories
    if accessories.focus:
        _try_focus(accessories.focus)
    for name, colour in microscope.rig.colours.items():
        try:
            accessories.check(Positions(filter_slot=colour.filter_slot))
        except SettingsError as error:
            raise SettingsError(f"[colours.{name}]: {error}") from None


def _try_focus(focus: Focus) -> None:
    nearest_um, farthest_um = focus.travel_um
    focus_um = focus.position_um()
    if focus_um is None:
        return
    if not nearest_um - _READING_ERROR_UM <= focus_um <= farthest_um + _READING_ERROR_UM:
        raise SettingsError(
            f"the focus is at {focus_um:g} µm, outside its travel of {nearest_um:g} to "
            f"{farthest_um:g} µm: check the limits under [focus]"
        )


def _finding(part: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding(part, True, attempt())
    except Cancelled:
        raise
    except Exception as error:
        text = describe(error)
        if text.startswith("unexpected"):  # a fault of ours, whose traceback a bug report needs
            log.exception("the check of %s failed", part)
        return Finding(part, False, text)


def _logged(finding: Finding) -> Finding:
    log.log(logging.INFO if finding.good else logging.WARNING, "%s", finding)
    return finding


def _try_disk(folder: Path, rate_bytes_s: float, checkpoint: Callable[[], None]) -> str:
    """Write as a recording does, for a second or two."""
    block = aligned_blocks(1, (1024, 2048))[0].data.cast("B")
    block[:] = os.urandom(len(block))  # some file systems compress
    free = free_bytes(folder / "any")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        (path := Path(scratch, "speed")).touch()
        with JournaledFile(path, writable=True) as file:
            began_s = committed_s = time.monotonic()
            while time.monotonic() - began_s < _DISK_TEST_S and file.tell() < min(
                _DISK_TEST_BYTES, free / 2
            ):
                checkpoint()
                file.write(block)
                if time.monotonic() - committed_s > COMMIT_PERIOD_S:
                    committed_s = time.monotonic()
                    file.commit()
            file.commit()
            speed = file.tell() / (time.monotonic() - began_s)
    found = f"{folder} writes {speed / 1e6:.0f} MB/s in a short test and has {size_text(free)} free"
    if speed < _DISK_MARGIN * rate_bytes_s:
        raise AcquisitionError(f"{found}: too slow for {rate_bytes_s / 1e6:.0f} MB/s with a margin")
    return found
