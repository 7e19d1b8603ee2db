"""Controllers' functions turned into symbols, where that doesn't change what they do."""

import dis
import functools
import inspect
import math
from collections.abc import Callable, Iterator
from types import CodeType
from typing import NamedTuple

import casadi as ca

from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar
from holonom.equations.tracing import Untraceable, trace_function
from holonom.errors import InputError
from holonom.model.controller_memory import Saved
from holonom.model.controllers import Controller

_STORES = {"STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "DELETE_ATTR"}
_ACTIONS = {"append", "appendleft", "extend", "insert", "pop", "popleft", "put", "update", "setdefault", "print"}
_ACTIONS |= {"write", "writerow", "read", "readline", "recv", "send", "next", "setattr", "input", "time", "random"}
_HAS_MEMORY = "it stores or fetches something as it runs"
_TRUSTED = ("holonom", "numpy", "casadi", "scipy")


class TracedLaw(NamedTuple):
    """`function` takes the values of `names`, the time first, and gives the saturated efforts."""

    names: tuple[str, ...]
    function: ca.Function

    def efforts(self, lookup: Callable[[str], Scalar]) -> list[Scalar]:
        return entries(self.function(column([lookup(name) for name in self.names])))


def trace_law(name: str, controller: Controller) -> TracedLaw | str:
    """The traced law, or else why it has to be called in Python."""
    if not controller.compile:
        return ""
    if _keeps_state(controller.law):
        return _HAS_MEMORY
    try:
        names, function = _trace_without_writing(controller)
    except Untraceable as error:
        return str(error)
    check_count(name, controller, function.nnz_out(0))
    given = ca.SX.sym("given", len(names))
    efforts = entries(function(given))
    for k, (low, high) in enumerate(controller.limits):
        efforts[k] = efforts[k] if low == -high == -math.inf else ca.fmin(ca.fmax(efforts[k], low), high)
    return TracedLaw(names, ca.Function("law", [given], [column(efforts)]))


def _trace_without_writing(controller: Controller) -> tuple[tuple[str, ...], ca.Function]:
    """An object may be changed in ways that its code doesn't show. One that only fills a cache changes just once."""
    untouched = Saved([controller.law])
    try:
        traced = trace_function(controller.law, controller.is_sampled)
        if untouched.has_changed():
            called_once = Saved([controller.law])
            trace_function(controller.law, controller.is_sampled)
            if called_once.has_changed():
                raise Untraceable(_HAS_MEMORY)
        return traced
    finally:
        untouched.restore()


def check_count(name: str, controller: Controller, count: int) -> None:
    if count != len(controller.joints):
        raise InputError(
            f"controllers.{name}: its function returns {count} values, but it drives {len(controller.joints)} "
            "joint(s). Return one effort for each."
        )


def _keeps_state(law: object) -> bool:
    """A traced function runs only once, so one that integrates or logs in Python must not be traced."""
    for code in _reach(law):
        for step in dis.get_instructions(code):
            if step.opname in _STORES or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
                return True
        # np.append and the like only make a new array, but to take them for actions costs nothing but speed.
        if _ACTIONS.intersection(code.co_names):
            return True
    return False


def _reach(law: object) -> Iterator[CodeType]:
    """The code of a callable, and of the user's functions and methods that it names."""
    waiting, seen = [law], dict[int, object]()
    while waiting:
        found = waiting.pop()
        if id(found) in seen or str(getattr(found, "__module__", "numpy")).partition(".")[0] in _TRUSTED:
            continue
        seen[id(found)] = found
        if isinstance(found, functools.partial):
            waiting += [found.func, *found.args, *found.keywords.values()]
        elif inspect.ismethod(found):
            waiting += [found.__self__, found.__func__]
        elif inspect.isfunction(found):
            codes = [found.__code__]
            for code in codes:
                codes += filter(inspect.iscode, code.co_consts)
                waiting += [found.__globals__[name] for name in code.co_names if name in found.__globals__]
            waiting += [*inspect.getclosurevars(found).nonlocals.values(), *(found.__defaults__ or ())]
            yield from codes
        elif not inspect.isclass(found):
            # Which of an object's methods will be called is not known yet, so all of them count.
            members = [item for kind in type(found).__mro__ for item in vars(kind).items()]
            waiting += [member for key, member in members if inspect.isfunction(member) and key != "__init__"]
            waiting += [member for member in getattr(found, "__dict__", {}).values() if callable(member)]
