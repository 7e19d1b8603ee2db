"""`Variation`: all the numbers in a run's memory that depend on some parameters, and code that writes them anew."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.lowering import Compiled, Generated
from holonom.codegen.program import Call, Place, column, evaluate
from holonom.codegen.structs import Floats, Function, Ints, Struct, invoke
from holonom.codegen.symbols import Scalar, is_number
from holonom.collision.records import Scene
from holonom.contact.varying import Formulas, coefficients, frictions_of, laid_out_by
from holonom.methods.catalogue import lacked_by
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.method import Feature, Method
from holonom.simulation.driver import Driver
from holonom.simulation.memory import reachable
from holonom.system.system import System

_SAME = 1e-12  # a number that changes by less than this share of 1 + its size has only been rounded otherwise


class _Scatter(Function):
    """target[places] = y."""

    count: int
    places: Ints
    target: Floats


class _Relist(Function):
    """The scene's list of pairs holds their coefficients."""

    scene: Scene


@kernel
def scatter(s: _Scatter, _t: float, y: Floats, _out: Floats) -> int:
    for k in range(s.count):
        s.target[s.places[k]] = y[k]
    return 0


@kernel
def relist(r: _Relist, t: float, y: Floats, out: Floats) -> int:
    return invoke(r.scene.pair_list.select, r.scene, t, y, out)


class Variation:
    """`write` takes a row of `numbers` as its y. `roots` lead to all the code that a run calls."""

    def __init__(self, system: System, method: Method, driver: Driver, roots: Sequence[Struct], names: list[str]):
        mechanism, free = system.assembled.in_symbols
        self._free, self._varied = column(list(free.values())), column([free[name] for name in names])
        self._own = np.array([system.model.parameters[name] for name in free], float)
        self._places = [list(free).index(name) for name in names]
        arrays: list[Formulas] = [(f.constants, f.formulas) for f in reachable(roots) if isinstance(f, Generated)]
        if driver.switches is not None:
            inputs = driver.switches.programs.inputs
            known = (name for name in inputs.parameters if name not in system.model._controls)
            arrays.append((inputs.values, {inputs.parameters[name]: mechanism.parameters[name] for name in known}))

        fixed: list[Scalar] = []
        if Feature.ARMATURE in lacked_by(method):
            fixed += [element.data.get("armature", 0.0) for element in mechanism.elements]
        stepper, after = driver.stepper, []
        if names and system.extras.compliance:
            fixed += laid_out_by(mechanism, system.assembled.slender) + frictions_of(mechanism)
        elif names and isinstance(stepper, ContactStepper):
            fixed += laid_out_by(mechanism, system.assembled.slender)
        if names and isinstance(stepper, ContactStepper) and self._keeps(fixed):
            others, bounces = coefficients(stepper.problem, mechanism)
            if Feature.RESTITUTION in lacked_by(method):
                fixed += [formula for _, formulas in bounces for formula in formulas.values()]
            arrays += others + bounces
            if (scene := stepper.contacts.search.scene).pair_list.select:
                after.append(Call(_Relist(code=compiled(relist), scene=scene), Place("y", 0), Place("y", 0)))
        self._fixed = ca.Function("fixed", [self._free], [column(self._varying(fixed))])
        self.is_possible = self._keeps(fixed)

        calls, numbers = [], list[Scalar]()
        for target, formulas in arrays if names else ():
            if places := [place for place, x in formulas.items() if self._varying([x])]:
                write = _Scatter(code=compiled(scatter), count=len(places), places=places, target=target)
                calls.append(Call(write, Place("y", len(numbers)), Place("y", 0)))
                numbers += [formulas[place] for place in places]
        self.slots = len(numbers)
        self.write = Compiled(calls + after if calls else []).bind(np.zeros(0), np.zeros(0))
        self._numbers = ca.Function("numbers", [self._free], [column(numbers)], {"cse": True})

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """From a row of all the free parameters for each run. It is NaN for a run that needs a set-up of its own."""
        found = evaluate(self._numbers, values)
        found[~self._agrees(self._fixed, values)] = np.nan
        return found

    def _varying(self, formulas: Sequence[Scalar]) -> list[Scalar]:
        return [x for x in formulas if not is_number(x) and ca.depends_on(x, self._varied)]

    def _keeps(self, fixed: Sequence[Scalar]) -> bool:
        """Whether these stay as they are when each parameter moves. A robot's arms do, when its base is moved."""
        values = np.tile(self._own, (len(self._places), 1))
        for row, place in zip(values, self._places, strict=True):
            row[place] += 0.01 * (abs(row[place]) or 1.0)
        return bool(self._agrees(ca.Function("fixed", [self._free], [column(self._varying(fixed))]), values).all())

    def _agrees(self, fixed: ca.Function, values: np.ndarray) -> np.ndarray:
        own = evaluate(fixed, self._own[None])
        return (np.abs(evaluate(fixed, values) - own) <= _SAME * (1 + np.abs(own))).all(axis=1)
