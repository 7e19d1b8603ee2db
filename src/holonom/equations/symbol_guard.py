"""While a user's function is traced, nothing may take a number or a decision from a symbol unnoticed.

CasADi's own class is guarded, and not a wrapper of it, because `casadi.if_else` and the like return that class.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import CodeType, FrameType, TracebackType
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np

from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations import numpy_calls
from holonom.equations.numpy_calls import Call, Untraceable, hold_against_numpy, round_to_even
from holonom.errors import InputError

if TYPE_CHECKING:
    from _typeshed import TraceFunction

_CONVERSIONS = {
    "__float__": "it turns a symbol into a float",
    "__int__": "it turns a symbol into a whole number",
    "__bool__": "it branches on a symbol",
    "is_integer": "it asks whether a symbol is a whole number",
}
_LIBRARIES = {"holonom", "casadi", "numpy", "scipy", *sys.stdlib_module_names}
_RAISED_BY_SYMBOLS = (TypeError, ValueError, IndexError, RuntimeError, AssertionError)
_RAISED_BY_NUMBERS_TOO = ("has no len()", "not iterable")
_one_at_a_time = threading.RLock()


@contextmanager
def guarded(sampled: bool) -> Iterator[None]:
    """Raise Untraceable if the code inside misuses a symbol, even if that code catches the error."""
    with _one_at_a_time, ExitStack() as cleanup:
        guard = _Guard(sampled, cleanup)
        for name, method in guard.methods().items():
            if hasattr(ca.SX, name):
                _override(ca.SX, name, method, cleanup)
        _override(ca.DM, "__init__", guard.make_numbers, cleanup)
        cleanup.callback(sys.settrace, sys.gettrace())
        sys.settrace(guard.watch)
        yield
    if guard.faults:
        raise Untraceable(guard.faults[0])
    if guard.looked_up.keys() - guard.cached:
        raise Untraceable("it looks a symbol up in a dictionary or a set")


def describe(error: BaseException) -> str:
    if isinstance(error, Untraceable):
        return str(error)
    last_line = str(error).strip().splitlines()[-1:]
    return f"{type(error).__name__}: {''.join(last_line)[:200]}"


def _override(kind: type, name: str, method: Call, cleanup: ExitStack) -> None:
    """For this thread, `method` stands in for the class's own, which it gets as its first argument."""
    own, thread = getattr(kind, name), threading.get_ident()

    def stand_in(*arguments: object, **keywords: object) -> object:
        if threading.get_ident() == thread:
            return method(own, *arguments, **keywords)
        return own(*arguments, **keywords)

    if name in vars(kind):
        cleanup.callback(setattr, kind, name, own)
    else:
        cleanup.callback(delattr, kind, name)
    setattr(kind, name, stand_in)


class _Guard:
    """The methods that stand in for CasADi's during one trace. `faults` holds why the trace can't be trusted."""

    def __init__(self, sampled: bool, cleanup: ExitStack) -> None:
        self.faults: list[str] = []
        self.looked_up: dict[int, tuple[CodeType, int]] = {}  # by a symbol's hash, the instruction that took it
        self.cached: set[int] = set()  # the hashes that a cache took before it called its function, which is harmless
        self._cleanup = cleanup
        self._divide = divide = numpy_calls.divmod_to_the_bit if sampled else numpy_calls.divmod_by_floor
        self._rewritten: dict[str, Call] = {
            "divmod": lambda a, b: divide(ca.SX(a), ca.SX(b)),
            "floor_divide": lambda a, b: divide(ca.SX(a), ca.SX(b))[0],
            "remainder": lambda a, b: divide(ca.SX(a), ca.SX(b))[1],
            "any": lambda a: ca.logic_any(a != 0),
            "all": lambda a: ca.logic_all(a != 0),
            "hstack": numpy_calls.stack_flat,
            "interp": partial(numpy_calls.interpolate, divide),
            **dict.fromkeys(("rint", "round", "around"), round_to_even),
        }

    def methods(self) -> dict[str, Call]:
        divide = self._divide
        return {
            **{name: partial(self._convert, fault) for name, fault in _CONVERSIONS.items()},
            **dict.fromkeys(("__mod__", "__imod__"), lambda _, a, b: divide(a, b)[1]),
            **dict.fromkeys(("__floordiv__", "__ifloordiv__"), lambda _, a, b: divide(a, b)[0]),
            "__divmod__": lambda _, a, b: divide(a, b),
            "__rmod__": lambda _, b, a: divide(a, b)[1],
            "__rfloordiv__": lambda _, b, a: divide(a, b)[0],
            "__rdivmod__": lambda _, b, a: divide(a, b),
            "__hash__": self._hash,
            "__round__": lambda _, a, decimals=None: round_to_even(a, decimals or 0),
            "__array_ufunc__": self._ufunc,
            "__array_function__": self._function,
        }

    def watch(self, frame: FrameType, _event: str, _argument: object) -> "TraceFunction | None":
        """Follow the user's own frames, since an error that they catch sends them down another branch."""
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
            return None
        if self.looked_up and (caller := frame.f_back):
            site = caller.f_code, caller.f_lasti
            self.cached |= {key for key, taken_at in self.looked_up.items() if taken_at == site}
        frame.f_trace_lines = False
        return self._note_error

    def _note_error(
        self, _frame: FrameType, event: str, raised: tuple[type, BaseException, TracebackType]
    ) -> "TraceFunction":
        if event == "exception" and _may_come_from_a_symbol(raised[1]):
            self.faults.append(describe(raised[1]))
        return self._note_error

    def _refuse(self, fault: str) -> Untraceable:
        self.faults.append(fault)
        return Untraceable(fault)

    def _convert(self, fault: str, own: Call, symbol: Symbol) -> object:
        if not symbol.is_constant():
            raise self._refuse(fault)
        return own(symbol)

    def _hash(self, own: Callable[[Symbol], int], symbol: Symbol) -> int:
        caller = sys._getframe(2)  # past the stand-in
        self.looked_up[own(symbol)] = caller.f_code, caller.f_lasti
        return own(symbol)

    def make_numbers(self, own: Call, matrix: ca.DM, *arguments: object) -> None:
        if any(isinstance(argument, ca.SX) and not argument.is_constant() for argument in arguments):
            raise self._refuse(_CONVERSIONS["__float__"])
        own(matrix, *arguments)

    def _ufunc(
        self, own: Call, symbol: Symbol, ufunc: np.ufunc, method: str, *inputs: Scalar, **keywords: Scalar
    ) -> object:
        name = ufunc.__name__
        written = keywords.pop("out", ())
        if method == "__call__" and any(
            key != "dtype" or value not in (float, np.float64) for key, value in keywords.items()
        ):
            raise self._refuse(f"np.{name} takes no {' or '.join(keywords)} on symbols")
        if method == "__call__" and name in self._rewritten:
            result = self._rewritten[name](*inputs)
        elif name in numpy_calls.UFUNCS:
            by_casadi = partial(own, symbol, ufunc, method)
            result = by_casadi(*inputs, **keywords)
            if method != "__call__" or not all(map(_is_scalar, inputs)):
                hold_against_numpy(name, by_casadi, getattr(ufunc, method), inputs, keywords)
        else:
            raise self._refuse(f"np.{name} can't be worked out on symbols")
        for array in written:
            self._spoil(array)
        return result

    def _spoil(self, array: np.ndarray) -> None:
        """`array += symbol` binds the name to a new value. Another name for the array gets NaN, which is refused."""
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "fO":
            raise self._refuse("it writes a symbol into an array of numbers")
        self._cleanup.callback(np.copyto, array, array.copy())
        array[...] = np.nan

    def _function(
        self,
        own: Call,
        symbol: Symbol,
        function: Call,
        types: Sequence[type],
        arguments: Sequence[object],
        keywords: Mapping[str, object],
    ) -> object:
        name = function.__name__
        if name in self._rewritten:
            return self._rewritten[name](*arguments, **keywords)
        wraps_its_index = name == "choose" and (len(arguments) > 2 or "mode" in keywords)
        skips_nothing = name in numpy_calls.SKIP_NAN and not numpy_calls.may_be_nan(symbol)
        is_known = name in numpy_calls.FUNCTIONS or skips_nothing
        if not is_known or keywords.get("out") is not None or wraps_its_index:
            raise self._refuse(f"np.{name} can't be worked out on symbols")

        def by_casadi(*given: object, **named: object) -> object:
            return own(symbol, function, types, given, named)

        result = by_casadi(*arguments, **keywords)
        if result is NotImplemented:
            raise self._refuse(f"np.{name} can't be worked out on symbols with these arguments")
        if name not in ("shape", "ndim", "empty_like"):  # these give no values to compare
            hold_against_numpy(name, by_casadi, function, arguments, keywords)
        return result


def _is_scalar(value: object) -> bool:
    return value.is_scalar() if isinstance(value, ca.SX | ca.DM) else np.ndim(np.asarray(value, object)) == 0


def _may_come_from_a_symbol(error: BaseException) -> bool:
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ca.SX) and hasattr(np.float64(0), error.name or "")
    if isinstance(error, InputError) or any(words in str(error) for words in _RAISED_BY_NUMBERS_TOO):
        return False
    return isinstance(error, (Untraceable, *_RAISED_BY_SYMBOLS)) or type(error) is Exception
