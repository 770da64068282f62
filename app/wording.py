"""Sentences that the command line and the window both show."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acquisition.accounting import Outcome
from acquisition.files.events import BY_USER
from acquisition.plan import Plan
from reconstruction.ism.findings import Findings

if TYPE_CHECKING:
    from reconstruction.ism.calibration import Calibration
    from reconstruction.ism.optics import Optics

_CALIBRATION_FALLBACKS = {
    "borrowed": "the calibration of a brighter scan",
    "saved": "the saved calibration",
    "guess": "its usual size",
    "none": "no shifts",
}
_NOTABLE_LOSS = 0.03
_LEAST_SHOWN_RAD = 0.05
_MOST_LISTED = 20
_KEY_WIDTH = 24
_ONE_A_LINE = {"stimuli": "stimulus", "inputs": "input", "corrections": "holding"}
_FORMULA_SIGNS = ("=", "+", "-", "@")


def describe_calibration(findings: Findings) -> str:
    """What a method found in the data, or nothing if it looks for nothing."""
    said = []
    source = findings.get("calibration", "data")
    if source != "data":
        instead = _CALIBRATION_FALLBACKS[source]
        if source == "guess" and findings.get("rotation_rad") is None:
            instead += ", and rings of elements, which need no rotation"
        cause = "Too dim, small, featureless or coarse to calibrate the detector"
        if findings.get("channels_out_of_order"):
            cause = "Not calibrated, since the channels are not in the detector's order"
        said.append(f"{cause}: using {instead}.")
    if (rotation_rad := findings.get("rotation_rad")) is not None:
        pose = [f"Detector turned {math.degrees(rotation_rad):.1f}°"]
        if findings["mirrored"]:
            pose.append("mirrored")
        if findings["magnification"]:
            pose.append(f"magnification {findings['magnification']:.0f}")
        else:
            pose.append(f"pitch {findings['pitch_nm']:.0f} nm")
        fit = f" (misfit {findings['shift_misfit']:.0%})" if source == "data" else ""
        said.append(f"{', '.join(pose)}{fit}.")
    if any(offset := findings.get("offset_pitches", [])):
        said.append(f"Corrected for light off centre by {describe_offset(*offset)}.")
    if modes_rad := findings.get("aberrations_rad"):
        said.append(f"Corrected for {describe_modes(modes_rad)}.")
    if "background_defocus_nm" in findings:
        said.append(f"Background plane at {findings['background_defocus_nm']:.0f} nm.")
    said += _describe_flaws(findings)
    if "prior" in findings:
        said.append("Kept the detail that the photons support, as a network judged it.")
    elif "stopping_rule" in findings:
        said.append(f"Chose {findings['iterations']} iterations.")
    return " ".join(said)


def describe_colours(by_label: Mapping[str, Findings]) -> str:
    """What was found in each colour, after its name if it has one."""
    said = {label.strip(): describe_calibration(findings) for label, findings in by_label.items()}
    return " ".join(f"{label}: {text}" if label else text for label, text in said.items() if text)


def _describe_flaws(findings: Findings) -> list[str]:
    """Those that the owner of the detector should know of."""
    said = []
    hot, dead = findings.get("hot_elements"), findings.get("dead_elements")
    for flaw, elements in (("hot", hot), ("dead", dead)):
        if elements:
            plural = "s" if len(elements) > 1 else ""
            said.append(f"Allowed for {flaw} element{plural} {', '.join(map(str, elements))}.")
    gains = [gain for gain in findings.get("element_gains", []) if gain]
    if any(gain != 1 for gain in gains):
        said.append(f"Allowed for sensitivities of {min(gains):.2f} to {max(gains):.2f}.")
    lost = findings.get("lost_to_dead_time", 0.0)
    if lost is None:
        said.append(
            "The counts are too high for the stated dead time, which was not corrected for."
        )
    elif lost > _NOTABLE_LOSS:
        said.append(f"Corrected for {lost:.0%} of the photons lost to dead time.")
    return said


def describe_alignment(calibration: "Calibration", optics: "Optics") -> str:
    """What the latest scan shows of the optics, for someone who is adjusting them."""
    if not calibration.trusted:
        return "Fitted optics: this scan is too dim, small, featureless or coarse to tell."
    offset = calibration.pose.offset_pitches
    modes_rad = calibration.wavefront.modes_rad(optics)
    light = f"light {describe_offset(*offset)}" if any(offset) else "centred"
    modes = describe_modes(modes_rad) if modes_rad else "no aberration seen"
    return f"Fitted optics: {light}; {modes}."


def describe_offset(y_pitches: float, x_pitches: float) -> str:
    """Where the light lies on the detector, as its fingerprint is drawn."""
    sideways = "right" if x_pitches > 0 else "left"
    vertically = "down" if y_pitches > 0 else "up"
    parts = ((x_pitches, sideways), (y_pitches, vertically))
    shown = [f"{abs(pitches):.2f} {way}" for pitches, way in parts if round(pitches, 2)]
    return ", ".join(shown).replace(" ", " pitches ", 1) or "under 0.01 pitches"


def describe_modes(modes_rad: Mapping[str, float]) -> str:
    """With the names that `--aberrations` takes."""
    shown = {mode: rad for mode, rad in modes_rad.items() if abs(rad) >= _LEAST_SHOWN_RAD}
    return ", ".join(f"{mode} {rad:.2f}" for mode, rad in shown.items()) + " rad"


def describe_recording(path: Path, outcome: Outcome) -> str:
    remarks = [outcome.reason] if outcome.reason else []
    if saturated := outcome.account.saturated_bins:
        remarks.append(f"{saturated} time bins saturated")
    text = f"{path}: {outcome.status}"
    if remarks:
        text += f" ({'; '.join(remarks)})"
    return "\n".join([text, *(f"Warning: {warning}" for warning in outcome.warnings)])


def describe_plan(plan: Plan) -> str:
    """The values that the devices accepted, where they can differ from the settings."""
    rate = f"{1 / plan.frame_period_s:.4g} frames a second"
    if any(stream.free_running for stream in plan.geometry.streams):
        rate = f"{rate} planned, which a camera may not keep to"
    return f"Accepted: {plan.geometry.describe()}, {rate}."


def describe_powers(plan: Plan) -> str:
    """What the lasers will give, where the laser power alone does not say."""
    if not (plan.point.light or any(colour.laser_mw for colour in plan.colours)):
        return "Dark, at 0 mW."
    powers_mw = {colour.name: colour.laser_mw for colour in plan.colours}
    powers_mw |= {f"line {line}": power_mw for line, power_mw in plan.line_mw.items()}
    powers = ", ".join(f"{name} {power_mw:g} mW" for name, power_mw in powers_mw.items())
    return f"Power: {powers}." if powers else ""


def describe_recovery(summary: Mapping[str, Any]) -> str:
    held = f"{summary['frames']} whole frames"
    if summary["positions"] > 1:
        held = f"{summary['positions']} positions, the first with {summary['frames']} time points"
    return f"{summary['file']} holds {held} ({summary['status']})."


def describe_curation(found: Mapping[str, Any]) -> str:
    accepted, rejected = len(found["accepted"]), len(found["rejected"])
    lines = [f"{found['file']} has {accepted} accepted neurons and {rejected} rejected."]
    if found["decisions"]:
        lines.append(f"Decisions, the latest first: {_readable(found['decisions'][::-1], '; ')}.")
    return "\n".join([*lines, *(f"Warning: {sentence}" for sentence in found["warnings"])])


def describe_file(summary: Mapping[str, Any]) -> str:
    """A line for each fact that is known, and for each warning."""
    lines = []
    for key, value in summary.items():
        if key == "warnings":
            lines += [f"{'warning:':<{_KEY_WIDTH}}{sentence}" for sentence in value]
        elif key in _ONE_A_LINE and isinstance(value, list):
            lines += _describe_each(_ONE_A_LINE[key], value)
        elif key == "position_list":
            lines += _describe_positions(value, summary["positions"])
        elif key == "changes" and isinstance(value, list):  # `corrections` sum up the others
            by_user = [change for change in value if change["cause"] == BY_USER]
            lines += _describe_each("change", by_user)
        elif key == "position_names":
            continue
        elif key == "provenance":
            lines += _describe_provenance(value, already_said=summary)
        elif value not in (None, "", {}):
            lines.append(f"{key + ': ':<{_KEY_WIDTH}}{_readable(value)}")
    return "\n".join(lines)


def _describe_each(noun: str, items: list[Any]) -> list[str]:
    lines = [f"{noun + ':':<{_KEY_WIDTH}}{_readable(item)}" for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        lines.append(f"{'':<{_KEY_WIDTH}}and {len(items) - _MOST_LISTED} more")
    return lines


def _describe_positions(listed: list[dict[str, Any]], count: int) -> list[str]:
    lines = []
    for each in listed:
        said = [each["name"]] if each["name"] else []
        if each["stage_um"]:
            y_um, x_um = map(_readable, each["stage_um"])
            said.append(f"at x={x_um}, y={y_um} µm")
        said.append(_readable(each["shape"]))
        if each["pixel_size_um"]:
            sizes_um = dict.fromkeys(f"{size_um:.4g}" for size_um in each["pixel_size_um"])
            said.append(f"pixels of {' x '.join(sizes_um)} µm")
        if each["has_decays"]:
            said.append("with decays")
        key = f"position {each['position']}:"
        lines.append(f"{key:<{_KEY_WIDTH}}{'; '.join(said)}")
    if count > len(listed):
        advice = "--position N lists those from N on, and --json has every name"
        lines.append(f"{'':<{_KEY_WIDTH}}and {count - len(listed)} more: {advice}")
    return lines


def _describe_provenance(stored: Mapping[str, Any], already_said: Mapping[str, Any]) -> list[str]:
    lines = []
    for step in stored.get("steps", ()):
        text = f"{step['job']} of {step['source']}. {step['remarks']}".strip()
        lines.append(f"{'step:':<{_KEY_WIDTH}}{text}")
    rest = {
        key: value
        for key, value in stored.items()
        if key != "steps" and already_said.get(key) != value
    }
    return [*lines, f"{'provenance:':<{_KEY_WIDTH}}{_readable(rest)}"]


def _readable(value: Any, separator: str = ", ") -> str:
    if isinstance(value, dict):
        stated = {key: item for key, item in value.items() if item is not None}
        return ", ".join(f"{key}={_readable(item)}" for key, item in stated.items())
    if isinstance(value, list):
        if any(isinstance(item, dict | list) for item in value):
            separator = "; "
        listed = separator.join(map(_readable, value[:_MOST_LISTED]))
        if len(value) > _MOST_LISTED:
            return f"{listed} and {len(value) - _MOST_LISTED} more"
        return listed or "none"
    return f"{value + 0.0:.6g}" if isinstance(value, float) else str(value)


def describe_batch(found: Mapping[str, Any]) -> str:
    done, failed = len(found["done"]), len(found["failed"])
    lines = [f"{done} done, {found['skipped']} there already, {failed} failed."]
    for file, problem in found["failed"].items():
        lines.append(problem if file in problem else f"{file}: {problem}")
    for file, warnings in found["warnings"].items():
        named = f"{Path(file).name}: "
        lines += [f"Warning: {named}{warning.removeprefix(named)}" for warning in warnings]
    return "\n".join(lines)


def describe_result(out: Path, answer: Mapping[str, Any]) -> str:
    """From the dictionary that a job returns. Each warning has a line of its own."""
    written = _readable([str(out), *answer.get("further_results", ())])
    if answer.get("overview"):
        written += f" and {answer['overview']}"
    said = [f"Wrote {written}."]
    if answer["simulated"]:
        said.append("It is from SIMULATED data.")
    if answer.get("inferred_planes") and answer.get("method") != "densify":  # which says so itself
        said.append("It rests on planes that were inferred, not measured.")
    by_position = answer.get("by_position", {})
    remarked_at: dict[str, list[int]] = {}
    for position, own in by_position.items():
        if own.get("remarks"):
            remarked_at.setdefault(own["remarks"], []).append(position)
    lines = [f"Position {_readable(at)}: {remarks}" for remarks, at in remarked_at.items()]
    if by_position:
        said.append(f"{len(by_position)} positions were done.")
    elif answer.get("remarks"):
        said.append(answer["remarks"])
    warnings = [f"Warning: {sentence}" for sentence in answer["warnings"]]
    if by_position:
        lines, warnings = _first_lines(lines, "remarks"), _first_lines(warnings, "warnings")
    return "\n".join([" ".join(said), *lines, *warnings])


def _first_lines(lines: list[str], noun: str) -> list[str]:
    if len(lines) <= _MOST_LISTED:
        return lines
    more = len(lines) - _MOST_LISTED
    return [
        *lines[:_MOST_LISTED],
        f"There are {more} more {noun}, which `info --position N` shows.",
    ]


def spreadsheet_text(text: str) -> str:
    """On one line, and never the start of a formula, which a spreadsheet would run."""
    line = " ".join(text.splitlines()).replace("\t", " ")
    return f"'{line}" if line.lstrip().startswith(_FORMULA_SIGNS) else line


def duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
