"""`Dae`: a system R(t, w, w') = 0, which is all that an implicit stepper sees of a model."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.program import Place, each
from holonom.codegen.structs import Floats, Function, Ints, Struct
from holonom.equations.residuals import KINDS, Residuals
from holonom.linalg.lu import Combination, combination
from holonom.system.system import System


class Dae(Struct):
    """w starts with the Flow's state. `residual` and `jacobian` take w and w' end to end."""

    size: int
    index: int
    has_loops: int
    residual: Function
    jacobian: Function
    initial: Function  # from y to consistent w and w'
    matrix: Combination
    masked: int  # the unknowns that are off with a redundant row: their places in the elimination, and their rows
    masked_place: Ints
    masked_row: Ints
    mask: Floats


@kernel
def follow_mask(dae: Dae) -> bool:
    """True if other rows are off than at the last factorisation."""
    changed = False
    for i in range(dae.masked):
        changed |= dae.matrix.active[dae.masked_place[i]] != dae.mask[dae.masked_row[i]]
        dae.matrix.active[dae.masked_place[i]] = dae.mask[dae.masked_row[i]]
    return changed


def implicit_form(system: System, index: int, second_order: bool) -> tuple[Dae, Residuals]:
    eq = system.cartesian
    form = Residuals(eq, index, second_order)
    dae = Dae(size=form.size, index=index if eq.rows else 1, residual=system.bind(form.residual), mask=eq.mask)
    dae.jacobian, dae.has_loops = system.bind(form.jacobian), len(eq.saddle.entries.loop_rows) > 0
    dae.matrix = combination(form.pattern, form.rows, form.columns, form.kinds, len(KINDS))
    stages = each(2 * form.size, lambda: 0.0, Place("out", 0)) + each(
        eq.size, lambda y: y, Place("out", 0), Place("y", 0)
    )
    stages += eq.accelerations() + each(eq.rows, lambda x: -x, Place("out", eq.size), eq.x + eq.velocities)
    stages += each(eq.velocities, lambda a: a, Place("out", form.size + eq.positions), eq.x)
    dae.initial = system.bind(
        stages + each(2, lambda power: power, Place("out", form.size + eq.state.work.start), eq.power)
    )
    places = np.flatnonzero((form.pattern.unknown >= eq.size) & bool(system.assembled.redundancy.count))
    dae.masked, dae.masked_place = len(places), places
    dae.masked_row = (form.pattern.unknown[places] - eq.size) % max(eq.rows, 1)
    return dae, form
