"""`Dae`: a system R(t, w, w') = 0, which is all that an implicit stepper sees of a model."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.program import Place, Stage, each
from holonom.codegen.structs import Floats, Function, Ints, Struct
from holonom.equations.cartesian import Cartesian
from holonom.equations.residuals import KINDS, Residuals
from holonom.linalg.lu import Combination, combination
from holonom.system.system import System


class Dae(Struct):
    """w starts with the Flow's state. `residual` and `jacobian` take w and w' end to end."""

    size: int  # of w: the state, and then the multipliers
    index: int  # 1, 2 or 3: the constraints are held on accelerations, on velocities and positions, or on positions
    has_loops: int  # 1 if the mechanism has closed loops, and so may have singular poses
    residual: Function  # out = R, (size,)
    jacobian: Function  # out = the values of `matrix`
    initial: Function  # out = consistent w and w' for the state y, (2, size)
    matrix: Combination  # the iteration matrix, as a sum of kinds of entry with a coefficient for each
    masked: int  # the unknowns that are switched off along with a redundant row
    masked_place: Ints  # (masked,) their places in the elimination
    masked_row: Ints  # (masked,) their rows of the constraints
    mask: Floats  # (rows,) 1 for each row that is on, as the equations have it


@kernel
def follow_mask(dae: Dae) -> bool:
    """Switch the unknowns on and off with their rows. True if that changes any, so that the factors are out of date."""
    changed = False
    for i in range(dae.masked):
        place, is_on = dae.masked_place[i], dae.mask[dae.masked_row[i]]
        if dae.matrix.active[place] != is_on:
            dae.matrix.active[place] = is_on
            changed = True
    return changed


def implicit_form(system: System, index: int, second_order: bool) -> tuple[Dae, Residuals]:
    """The Cartesian equations as a Dae. With `second_order` the positions are no unknowns of their own."""
    eq = system.cartesian
    form = Residuals(eq, index, second_order)
    dae = Dae(size=form.size, index=index if eq.rows else 1, mask=eq.mask)
    dae.residual = system.while_sliding(system.bind(form.residual))
    dae.jacobian = system.while_sliding(system.bind(form.jacobian))
    dae.initial = system.while_sliding(system.bind(_initial(eq, form.size)))
    dae.has_loops = len(eq.saddle.entries.loop_rows) > 0
    dae.matrix = combination(form.pattern, form.rows, form.columns, form.kinds, len(KINDS))
    if system.assembled.redundancy.count:
        multipliers = np.flatnonzero(form.pattern.unknown >= eq.size)
        dae.masked = len(multipliers)
        dae.masked_place = multipliers
        # At index 2 each row has two multipliers, a whole set of rows apart.
        dae.masked_row = (form.pattern.unknown[multipliers] - eq.size) % eq.rows
    return dae, form


def _initial(eq: Cartesian, size: int) -> list[Stage]:
    """w is y and the multipliers. Of w', the rates of the positions and the angles are left at zero."""
    w, rate = Place("out", 0), Place("out", size)
    stages = each(2 * size, lambda: 0.0, w)
    stages += each(eq.size, lambda y: y, w, Place("y", 0))
    stages += eq.accelerations() + eq.state_rates(rate)
    stages += each(eq.rows, lambda x: -x, w + eq.size, eq.x + eq.velocities)
    stages += each(eq.velocities, lambda a: a, rate + eq.state.speeds.start, eq.x)
    return stages + each(2, lambda power: power, rate + eq.state.work.start, eq.power)
