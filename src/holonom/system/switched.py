"""The switches of a mechanism: how their columns are read from its state, and what a kink does to its speeds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np

from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Allocator, Call, Place, Stage, Store, column, each
from holonom.codegen.structs import Function
from holonom.equations.formulation import Formulation
from holonom.equations.groups import Group
from holonom.equations.outputs import Columns
from holonom.equations.state import StateLayout
from holonom.model.columns import find_column, unit_of
from holonom.parts.element import Element
from holonom.switching.programs import ColumnSource, Inputs
from holonom.switching.running import RunningSwitches
from holonom.system.assembled import AssembledModel

if TYPE_CHECKING:
    from holonom.system.system import System

_MOMENT = 0.01  # of the motion's time scale: over so long a change of the speeds is taken


def has_switches(assembled: AssembledModel) -> bool:
    """Whether any live key has a switch, or a pulse that a step could miss."""
    switches = assembled.mechanism.live_keys.switches
    return bool(switches.switches or switches.pulses)


def time_scale_of(assembled: AssembledModel) -> float:
    return 1 / (assembled.pace or 1.0)


def held_keys(assembled: AssembledModel) -> dict[str, float]:
    """The paths of the motions and equations that have switches, each with a typical size."""
    mechanism = assembled.mechanism
    frozen = mechanism.live_keys.switches.frozen
    paths = [
        f"{element.path}.{key}"
        for element in mechanism.elements
        for key in element.live
        if key == "motion" or element.table == "constraints"
    ]
    return {path: min(mechanism.length, 1.0) for path in paths if path in frozen and frozen[path].is_switched}


def switched_columns(assembled: AssembledModel) -> list[str]:
    switches = assembled.mechanism.live_keys.switches
    return sorted(
        {*switches.columns, *(name for path in held_keys(assembled) for name in switches.frozen[path].columns)}
    )


def reading_stages(equations: Formulation, names: Sequence[str]) -> tuple[list[Stage], list[bool]]:
    """The columns and their two rates into `out`, with the speeds held; and whether each is one of positions alone."""
    if not names:
        return [], []
    group = Group(equations.mechanism, equations.layout, [Element("", "readings", "readings", (), {}, tuple(names))])
    values = [group.terms.columns[name] for name in names]
    rates = group.scope.rate(values)
    found = [*values, *rates, *group.scope.rate(rates)]
    first_order = column([*group.scope.speeds, *(symbol for symbol, _ in group.scope.user_states.values())])
    is_position = [not ca.depends_on(column([value]), first_order) for value in values]
    return equations.frames + group.reader.block([Store(x, Place("out", k)) for k, x in enumerate(found)]), is_position


def column_source(
    assembled: AssembledModel, equations: Formulation, held: Function, is_position: Sequence[bool]
) -> ColumnSource:
    """`held` is the compiled `reading_stages`."""
    names = switched_columns(assembled)
    length, pace = assembled.mechanism.length, 1 / time_scale_of(assembled)
    sizes = {"m": length, "m/s": length * pace, "rad": 1.0, "rad/s": pace, "": 1.0}
    typical = [sizes.get(unit_of(*find_column(assembled.model, name)[1:]), 0.0) for name in names]
    typical = [assembled.state_sizes.get(name, size) for name, size in zip(names, typical, strict=True)]
    moving = _with_changing_speeds(held, len(names), equations.state, _MOMENT / pace)
    return ColumnSource(names, is_position, typical, held, moving)


def _with_changing_speeds(held: Function, count: int, state: StateLayout, moment: float) -> Function:
    """Columns are at most quadratic in the speeds, so central differences give just what v' adds to their rates."""
    work = Allocator("work")
    trial, ahead, behind = work.take(state.size), work.take(3 * count), work.take(3 * count)
    y, out, first = Place("y", 0), Place("out", 0), state.speeds.start
    span, changing = Place("inputs", 0), state.controlled.stop - first

    def at(sign: float, into: Place) -> list[Stage]:
        moved = each(
            changing, lambda v, rate, h: v + sign * h * rate, trial + first, y + first, y + state.size + first, span
        )
        return [*moved, Call(held, trial, into)]

    stages = each(state.size, lambda x: x, trial, y) + at(1.0, ahead) + at(-1.0, behind) + [Call(held, y, out)]
    rates = out + count
    stages += each(2 * count, lambda rate, a, b, h: rate + (a - b) / (2 * h), rates, rates, ahead, behind, span)
    return Compiled(stages).bind(np.zeros(work.size), np.full(max(changing, 2 * count), moment))


def running_switches(system: "System", source: ColumnSource, inputs: Inputs, is_frozen: bool) -> RunningSwitches:
    """The caller adds what a kink does."""
    assembled, state = system.assembled, system.equations.state
    running = RunningSwitches(
        assembled.mechanism.live_keys.switches,
        source,
        inputs,
        held_keys(assembled),
        state.size,
        state.controlled.stop,
        state.modes.start if is_frozen else None,
    )
    running.record.drive_work = state.work.start
    return running


def switches_of(system: "System", is_frozen: bool) -> RunningSwitches:
    stages, is_position = reading_stages(system.equations, switched_columns(system.assembled))
    source = column_source(system.assembled, system.equations, system.compile(stages), is_position)
    running = running_switches(system, source, Inputs.fixed(system.model.parameter_values()), is_frozen)
    if is_frozen and running.record.held:
        running.record.impact = impact(*map(system.compile, impact_stages(system.equations)))
    return running


def impact_stages(equations: Formulation) -> tuple[list[Stage], list[Stage]]:
    """Those of the kinetic energy and of the projection."""
    return Columns(equations, ["energy.kinetic"], spare=1).stages(), equations.projection()


def impact(kinetic: Function, projection: Function) -> Function:
    """The projection changes the speeds by the least kinetic energy that meets the rows, which is a plastic impact."""
    y, out = Place("y", 0), Place("out", 0)
    before, after, report = (Place("work", k) for k in (0, 2, 4))
    project = Call(projection, y, report)
    stages: list[Stage] = [Call(kinetic, y, before), project, project, Call(kinetic, y, after)]
    stages += each(1, lambda work, first, last: work + last - first, out, out, before, after)
    return Compiled(stages).bind(np.zeros(6), np.zeros(0))
