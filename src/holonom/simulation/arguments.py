"""Checks of the plain arguments that public calls take."""

import numpy as np

from holonom.errors import InputError
from holonom.model import parts
from holonom.model.model import Model
from holonom.model.parameters import evaluate
from holonom.model.unit_kinds import check_units, with_angle_rates


def finite_values(name: str, values: object, dimensions: int = 1) -> np.ndarray:
    try:
        array = np.array(values, ndmin=dimensions).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        array = np.array([np.nan])
    if array.ndim != dimensions or not np.isfinite(array).all():
        raise InputError(f"{name}: must be a {'flat list' if dimensions == 1 else 'matrix'} of finite real numbers.")
    return array


def number_of(name: str, written: object, model: Model | None = None, unit: str | None = None) -> float:
    """A number, or an expression of the model's parameters. `unit` is the SI unit of its kind, if that is known."""
    try:
        value = parts.to_number(with_angle_rates(written, model.parameters if model else ()))
        check_units("", value, None if unit is None else [unit])
        return evaluate(value, model.parameter_values() if model else {})
    except ValueError as error:
        raise InputError(f"{name}: {str(error).removeprefix(': ')}") from None


def whole_number(name: str, value: object, least: int = 1, most: float = 1e9) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name}: is {value!r}, but must be a whole number from {least} to {most:,.0f}.")
    return int(value)
