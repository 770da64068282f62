"""Numbers as people type them: with a decimal comma or point, and with or without a unit."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit that may be typed. Its `size` is in the first unit of its family."""

    symbol: str
    family: str
    size: Decimal


def _family(name: str, sizes: dict[str, str]) -> list[Unit]:
    return [Unit(symbol, name, Decimal(size)) for symbol, size in sizes.items()]


_UNITS = [
    *_family("power", {"W": "1", "mW": "1e-3", "µW": "1e-6", "nW": "1e-9"}),
    *_family("length", {"mm": "1", "µm": "1e-3", "nm": "1e-6"}),
    *_family("time", {"s": "1", "h": "3600", "min": "60", "ms": "1e-3"}),
    *_family("time", {"µs": "1e-6", "ns": "1e-9", "ps": "1e-12"}),
    *_family("frequency", {"Hz": "1", "kHz": "1e3", "MHz": "1e6"}),
    *_family("voltage", {"V": "1", "mV": "1e-3"}),
    *_family("angle", {"°": "1"}),
    *_family("pixels", {"px": "1"}),
]
_OTHER_SPELLINGS = {
    "deg": "°",
    "sec": "s",
    "second": "s",
    "minute": "min",
    "hr": "h",
    "hour": "h",
    "micron": "um",
    "pixel": "px",
    "volt": "v",
}
_QUANTITY = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,2})?)\s*([^\d.,]*)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACE_IN_THOUSANDS = re.compile(r"(?<=\d)[ '_](?=\d{3}(?!\d))")


def _plain(text: str) -> str:
    """In lower case, with one kind of space and minus, and u for micro."""
    folded = unicodedata.normalize("NFKC", text).strip().lower()
    return folded.replace("\N{GREEK SMALL LETTER MU}", "u").replace("−", "-")


def _unit_spelled(spelling: str) -> Unit | None:
    by_symbol = {_plain(unit.symbol): unit for unit in _UNITS}
    if spelling in by_symbol:
        return by_symbol[spelling]
    if spelling not in _OTHER_SPELLINGS and len(spelling) > 3:
        spelling = spelling.removesuffix("s")  # a plural
    return by_symbol.get(_OTHER_SPELLINGS.get(spelling, spelling))


def unit_of(name: str) -> Unit | None:
    """The unit that a setting's name ends in, such as mW for `laser_mw`."""
    if "_per_" in name or ("_" not in name and name != "volts"):
        return None
    return _unit_spelled(name.rpartition("_")[2])


def parse_number(text: str, unit: Unit | None, *, whole: bool = False) -> float:
    """The value in `unit`. Raises a ValueError that says why, and never guesses."""
    match = _QUANTITY.fullmatch(_SPACE_IN_THOUSANDS.sub("", _plain(text)))
    if not text.strip():
        raise ValueError("a number is needed")
    if not match:
        raise ValueError(f"'{text:.40}' is not a number")
    digits, spelling = match.groups()
    if _MAYBE_THOUSANDS.fullmatch(digits) and (whole or "," in digits):
        thousands = re.sub("[.,]", "", digits)
        fraction = float(digits.replace(",", "."))
        raise ValueError(f"'{text:.40}' could mean {thousands} or {fraction:g}: type one of those")
    number = Decimal(digits.replace(",", "."))
    if spelling:
        number *= _conversion(spelling, unit)
    if not whole:
        return float(number)
    if number != int(number):
        raise ValueError(f"'{text:.40}' is not a whole number")
    return int(number)


def split_numbers(text: str) -> list[str]:
    """The items of a list such as `488,640`, `0,1; 0,2` or `5 mW, 200 µW`."""
    text = text.strip(" ;,")
    if ";" in text:
        return [item.strip() for item in text.split(";")]
    items = re.split(r",?\s+(?=[+-]?[.\d])", text)
    if len(items) == 1:
        items = text.split(",")
    return [item.strip() for item in items if item.strip()]


def number_text(value: float) -> str:
    """With every digit that was typed, and none of the noise of arithmetic."""
    return f"{value + 0:.12g}"


def _conversion(spelling: str, unit: Unit | None) -> Decimal:
    if unit is None:
        raise ValueError(f"this number takes no unit, so not '{spelling:.20}'")
    typed = _unit_spelled(spelling)
    if typed is None or typed.family != unit.family:
        known = ", ".join(each.symbol for each in _UNITS if each.family == unit.family)
        raise ValueError(f"'{spelling:.20}' is not among its units: {known}")
    return typed.size / unit.size
