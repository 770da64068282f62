"""What is said of neurons, and the orders that they can be put in."""

import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from acquisition.files.neurons.table import Neurons, Origin, Trials


class Order(StrEnum):
    """Of the raster's rows, and of the steps from one neuron to the next."""

    NUMBER = "By number"
    GROUP = "By group"
    RESPONSE = "By response"


def in_order(neurons: Neurons, trials: Trials | None, order: Order) -> list[int]:
    """All rows. Those in no group, or with no response, come last."""
    keys = np.zeros(len(neurons))
    if order is Order.GROUP:
        keys = np.where(neurons.group > 0, neurons.group, np.inf)
    elif order is Order.RESPONSE and trials:
        largest = np.fmax.reduce(trials.response[: len(neurons)], axis=1, initial=-np.inf)
        keys[:] = np.inf
        keys[: len(largest)] = -largest
    return np.argsort(keys, kind="stable").tolist()


def title_of(neurons: Neurons, rows: Sequence[int]) -> str:
    if len(rows) == 1:
        return f"Neuron {rows[0] + 1}: {_standing(neurons, rows[0])}"
    if rows:
        return f"{len(rows)} neurons selected"
    return "No neuron selected" if len(neurons) else "No neurons were found"


def facts_of(neurons: Neurons, trials: Trials | None, rows: Sequence[int]) -> list[str]:
    """Lines of text."""
    if len(rows) != 1:
        return [_numbers(sorted(rows))] if rows else []
    (row,) = rows
    place = f"Plane {neurons.plane[row]}"
    if neurons.group[row]:
        place += f", group {neurons.group[row]}"
    lines = [place, f"SNR {neurons.snr[row]:.1f}, {_p_text(neurons.p_value[row])}"]
    if neurons.dark_at_rest[row]:
        lines.append("Dark at rest, so its ΔF/F is a lower bound")
    if neurons.parts[row]:
        lines.append(f"Merged from {_numbers(neurons.parts[row])}")
    elif neurons.origin[row] == Origin.DRAWN:
        lines.append("Drawn by hand")
    elif neurons.origin[row] == Origin.REUSED:
        lines.append("Taken from another result")
    if trials and row < len(trials.response):
        lines += [_response(trials, row, each) for each in range(len(trials.conditions))]
    return lines


def _standing(neurons: Neurons, row: int) -> str:
    if neurons.accepted[row]:
        return "accepted"
    for whole in neurons.accepted_rows:
        if row in neurons.parts[whole]:
            return f"part of {whole + 1}"
    return "rejected"


def _response(trials: Trials, row: int, condition: int) -> str:
    name, p_value = trials.conditions[condition], trials.p_value[row, condition]
    if math.isnan(p_value):
        return f"{name}: too few trials to tell"
    verdict = "responds" if trials.responsive[row, condition] else "no clear response"
    return (
        f"{name}: {verdict}\n    ΔF/F {trials.response[row, condition]:+z.2f}, {_p_text(p_value)}"
    )


def _p_text(p_value: float) -> str:
    if math.isnan(p_value):
        return "not tested"
    return "p < 1e-99" if p_value < 1e-99 else f"p = {p_value:.2g}"


def _numbers(rows: Sequence[int]) -> str:
    return ", ".join(str(row + 1) for row in rows)
