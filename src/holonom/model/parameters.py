"""The values of parameters, which may be written in terms of one another."""

import graphlib
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType

from holonom.errors import InputError
from holonom.expressions import parse
from holonom.model.curves import AnyCurve, Curve, VariedCurve
from holonom.names import suggest
from holonom.parts.element import Datum
from holonom.parts.keys import Written


class Values(dict[str, float]):
    """Those of the parameters, with the curves of the tables, which a constant expression may call too."""

    curves: Mapping[str, AnyCurve] = MappingProxyType({})


def resolve_parameters(written: Mapping[str, float | str], curves: Mapping[str, AnyCurve]) -> Values:
    values = Values(dict.fromkeys(written, 0.0))  # in the order in which they are written
    values.curves = curves
    varied = {name: curve for name, curve in curves.items() if isinstance(curve, VariedCurve)}
    for name in in_order(written):
        if varied and isinstance(text := written[name], str) and (called := parse(text).tables & varied.keys()):
            raise InputError(
                f"parameters.{name}: calls {min(called)}, whose points use parameters. Call it where {name} is used."
            )
        values[name] = evaluate(written[name], values, f"parameters.{name}")
    for name, curve in varied.items():
        evaluate(tuple(curve.terms), values, f"tables.{name}.y")
    return values


def in_order(written: Mapping[str, float | str]) -> list[str]:
    """Each parameter after those that it uses."""
    uses = {name: parse(value).names if isinstance(value, str) else () for name, value in written.items()}
    for name, used in uses.items():
        for unknown in sorted(other for other in used if other not in uses):
            raise InputError(f"parameters.{name}: {_unknown(unknown, written)}")
    try:
        return list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"parameters: {circle} depend on each other. Give one of them a number.") from None


def evaluate(value: Written, parameters: Mapping[str, float], where: str = "") -> Datum:
    """The float, or nested tuple of floats, that `value` stands for."""
    if isinstance(value, tuple):
        return tuple([entry if type(entry) is float else evaluate(entry, parameters, where) for entry in value])
    if not isinstance(value, str):
        return value
    try:
        expression = parse(value)
        for unknown in sorted(name for name in expression.names if name not in parameters):
            raise InputError(_unknown(unknown, parameters))
        curves = parameters.curves if expression.tables and isinstance(parameters, Values) else {}
        tables = {name: partial(_value_at, curve, parameters) for name, curve in curves.items()}
        return expression.number(parameters.__getitem__, tables)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _value_at(curve: AnyCurve, parameters: Mapping[str, float], x: float) -> float:
    if isinstance(curve, Curve):
        return curve(x)
    return curve.fixed(x) + sum(evaluate(y, parameters) * term(x) for y, term in curve.terms.items())


def _unknown(name: str, parameters: Mapping[str, object]) -> str:
    if name == "t" or "." in name:
        return f'this value is constant, so it can\'t use "{name}". Use numbers and parameters.'
    return f'there is no parameter "{name}". {suggest(name, parameters)}'
