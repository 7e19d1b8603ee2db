"""Derivatives that are not finite, or as good as infinite, and the parts that they come from."""

import casadi as ca
import numpy as np

from holonom.analysis.freedoms import Freedoms
from holonom.codegen.symbols import Symbol
from holonom.equations import stepping
from holonom.equations.groups import Group

# A root has 1e-200 added under it, so its slope at zero is about 1e100 and not infinite.
_ABSURD = 1e50


def is_absurd(values: np.ndarray) -> np.ndarray:
    """For each entry. NaN is absurd too."""
    return ~(np.abs(values) < _ABSURD)


def parts_at_fault(freedoms: Freedoms, t: float, y: np.ndarray, inputs: Symbol | None = None) -> list[str]:
    """The paths of the parts whose forces or rows, or the slopes of those, are absurd in this state."""
    s = freedoms.s
    unknowns = s.v if inputs is None else ca.vertcat(s.v, inputs)

    def absurd_entries(values: Symbol) -> np.ndarray:
        (found,) = freedoms.function([ca.horzcat(values, s.slopes(values), ca.jacobian(values, unknowns))])(t, y)
        return np.asarray(is_absurd(found).any(axis=1))

    rows = absurd_entries(s.row_rates) | absurd_entries(s.change(s.row_rates))
    paths = []
    for group in freedoms.system.equations.groups:
        speeds = absurd_entries(_forces_of(freedoms, group))
        for k, element in enumerate(group.elements):
            own_rows = rows[group.first_row[k] : group.first_row[k] + len(group.terms.rows)]
            if own_rows.any() or any(speeds[indices[k]] for indices in group.speed_indices):
                paths.append(element.path)
    controllers = freedoms.model.controllers.items()
    return paths + [f"controllers.{name}" for name, c in controllers if any(f"joints.{j}" in paths for j in c.joints)]


def _forces_of(freedoms: Freedoms, group: Group) -> Symbol:
    equations = freedoms.system.equations
    stages = stepping.forces(equations, lambda owner, load: load.force if owner is group else 0.0)
    return freedoms.s.out(stages, equations.velocities)
