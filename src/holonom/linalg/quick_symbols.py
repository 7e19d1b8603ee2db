"""Symbols for kernels that run as Python. CasADi's own operators try each kind of matrix, and are 15 times slower."""

from collections.abc import Callable

import casadi as ca

from holonom.codegen.inlining import View
from holonom.codegen.symbols import Scalar


def _operator(operation: int, is_reflected: bool = False) -> Callable[["Quick", "Quick | float"], "Quick"]:
    def operate(own: "Quick", other: "Quick | float") -> "Quick":
        if is_reflected:
            return Quick(ca.SX.binary(operation, plain(other), own.symbol))
        return Quick(ca.SX.binary(operation, own.symbol, plain(other)))

    return operate


class Quick:
    def __init__(self, symbol: Scalar) -> None:
        self.symbol = symbol

    __add__, __radd__ = _operator(ca.OP_ADD), _operator(ca.OP_ADD, True)
    __sub__, __rsub__ = _operator(ca.OP_SUB), _operator(ca.OP_SUB, True)
    __mul__, __rmul__ = _operator(ca.OP_MUL), _operator(ca.OP_MUL, True)
    __truediv__, __rtruediv__ = _operator(ca.OP_DIV), _operator(ca.OP_DIV, True)

    def __neg__(self) -> "Quick":
        return Quick(ca.SX.unary(ca.OP_NEG, self.symbol))

    def __pow__(self, power: float) -> "Quick":
        return Quick(self.symbol**power)


def plain(value: Quick | Scalar) -> Scalar:
    return value.symbol if isinstance(value, Quick) else value


class QuickView:
    """Hands out a view's symbols as `Quick` ones, and stores them as they were."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __getitem__(self, index: int | slice) -> "QuickView | Quick | float":
        value = self._view[index]
        if isinstance(value, View):
            return QuickView(value)
        return Quick(value) if isinstance(value, ca.SX) else value

    def __setitem__(self, index: int, value: Quick | float) -> None:
        self._view[index] = plain(value)
