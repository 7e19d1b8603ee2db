"""The values that equations are written on: plain numbers, or CasADi's symbols."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import casadi

    Symbol: TypeAlias = casadi.SX  # a CasADi expression: a scalar, a column or a matrix
    Scalar: TypeAlias = casadi.SX  # one number or one symbol. A float serves wherever a symbol does
else:
    Symbol = Scalar = object  # so that reading a model doesn't import CasADi


def is_number(x: Scalar) -> bool:
    return isinstance(x, float | int)


def is_zero(x: Scalar) -> bool:
    """Whether x is zero whatever the values of its symbols."""
    return x == 0 if isinstance(x, float | int) else x.is_zero()
