"""The units of values and of measured columns. Pint reads them, and is imported only for one that needs converting."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from holonom.errors import InputError

if TYPE_CHECKING:
    import pint
    from pint.facets.plain import PlainQuantity

_NO_UNIT = ("", "-")
_TIMES = ("s", "sec", "ms", "us", "µs", "min")
_POSITIONS = ("m", "mm", "cm", "km", "um", "µm", "in", "ft", "rad", "deg", "°", "degrees", "rev")
# Loggers write these words in any letter case. Pint goes by case, and has knots for "kn" and a yarn count for "Nm".
_ALIASES = {word: word for word in (*_TIMES, *_POSITIONS, "rpm")}
_ALIASES |= {"rev": "turn", "n": "N", "kn": "kN", "nm": "(N*m)", "j": "J"}
_PRODUCTS = {"kNm": "(kN*m)", "mNm": "(mN*m)", "Nmm": "(N*mm)", "Ncm": "(N*cm)", "Ns": "(N*s)", "Nms": "(N*m*s)"}
_PLAIN_SI = ("s", "m", "rad", "N", "m/s", "rad/s", "N m", "Pa")
_COMMON = {*_NO_UNIT, *_ALIASES, "n m", "n·m", "n*m"}
_COMMON |= {position + rate for position in _POSITIONS for rate in ("/s", "/s²", "/s^2", "/s2")}
_WORD = re.compile(r"[A-Za-zµμ]+")
_BARE_EXPONENT = re.compile(r"(?<=[A-Za-z])(?=\d)")
_FRACTION = re.compile(r"(?<=\^\d)\.\d{1,4}")  # of an exponent, as in N/mm^1.5
_LARGE_EXPONENT = re.compile(r"\d\W*\d")


def is_common_unit(text: str) -> bool:
    """Whether a cell is surely a unit. Pint can't tell, since it also knows names such as t and h as units."""
    return text.lower() in _COMMON


def is_time_or_position_unit(text: str) -> bool:
    return text.lower() in (*_TIMES, *_POSITIONS, "rpm")


def factor_of(unit: str) -> float | None:
    """What turns a value in this unit into SI, or None if it is no unit."""
    reading = _reading(unit)
    return None if reading is None else float(reading.magnitude)


def factor_of_column(written: str, where: str) -> float:
    """The same for a column of any kind."""
    factor = 1.0 if written in (*_NO_UNIT, *_PLAIN_SI) else factor_of(written)
    if factor is None:
        raise InputError(f'{where}: the unit "{written}" is not known, or has an offset as °C has. Convert it to SI.')
    return factor


def is_kind_of(unit: str, wanted: str) -> bool:
    """Whether it measures what the SI unit `wanted` does. In a stiffness or the like, the radian may be left out."""
    reading = _reading(unit)
    kinds = [wanted, wanted.removesuffix("/rad")]
    return reading is not None and any(
        reading.units == _registry().Quantity(1.0, x).to_base_units().units for x in kinds
    )


def are_alike(first: str, second: str) -> bool:
    """Whether two units measure the same."""
    return len({getattr(_reading(unit), "units", None) for unit in (first, second)}) == 1


@lru_cache(maxsize=1024)
def _reading(unit: str) -> "PlainQuantity[float] | None":
    """With no dimension to go by, "nm" is a nanometre and "Nm" a newton metre."""
    return _in_si(_WORD.sub(lambda word: "nm" if word[0] == "nm" else _aliased(word), unit))


def _aliased(word: re.Match[str]) -> str:
    return _PRODUCTS.get(word[0]) or _ALIASES.get(word[0].lower(), word[0])


def factor_to_si(written: str, wanted: str, where: str) -> float:
    """What turns a value in the unit `written` into one in the SI unit `wanted`. An empty `wanted` takes any unit.

    The dimension decides between two readings: "nm" is a newton metre on a torque, and a nanometre on a length.
    """
    if written in (*_NO_UNIT, wanted):
        return 1.0
    aliased = _WORD.sub(_aliased, written)
    readings = [reading for reading in map(_in_si, (aliased, written)) if reading is not None]
    if not readings:
        raise InputError(f'{where}: the unit "{written}" is not known. Convert it to SI, or to mm or deg.')
    for reading in readings:
        # Base units keep the radian, so that neither a ratio passes for an angle nor hertz for rad/s.
        if not wanted or reading.units == _registry().Quantity(1.0, wanted).to_base_units().units:
            return float(reading.magnitude)
    raise InputError(
        f'{where} is in {wanted}, and "{written}" can\'t be converted to that. Correct the unit, or rename the column.'
    )


def _in_si(unit: str) -> "PlainQuantity[float] | None":
    """One of the unit, in SI's base units. None if Pint doesn't know it, or if no factor converts it, as with °C."""
    # Pint would set out to evaluate m^9^9^9.
    if _LARGE_EXPONENT.search(_FRACTION.sub("", unicodedata.normalize("NFKC", unit))):
        return None
    registry = _registry()
    try:
        zero, one = (registry.Quantity(x, _BARE_EXPONENT.sub("^", unit)).to_base_units() for x in (0.0, 1.0))
    except Exception:  # Pint's parser raises anything from TokenError to AssertionError
        return None
    return one if zero.magnitude == 0 else None


@cache
def _registry() -> "pint.UnitRegistry":
    import pint

    return pint.UnitRegistry()
