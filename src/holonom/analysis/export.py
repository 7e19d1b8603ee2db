"""A model's equations as CasADi functions, for optimal control."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from holonom.analysis.freedoms import without_held_controllers
from holonom.assembly.model import assemble_model
from holonom.codegen.symbols import Symbol
from holonom.equations.joint_space import JointSpace
from holonom.equations.state import indices
from holonom.equations.tree import Tree
from holonom.errors import InputError, tell
from holonom.model.compliance import has_compliance
from holonom.model.controllers import as_names, check_drivable
from holonom.model.model import Model, require_model
from holonom.model.validation import contact_needs
from holonom.names import listing
from holonom.system.joint_system import make_system
from holonom.system.symbolic import Symbolic, any_columns
from holonom.system.system import Form, System


@dataclass(eq=False)
class Exported:
    """Each function takes (t, x, u, p). `dynamics` gives x', `constraints` what must be zero at the start and then
    stays so, and `outputs` the columns asked for. `x0` and `p0` are the model's own start and parameters.
    """

    dynamics: ca.Function
    constraints: ca.Function
    outputs: ca.Function
    states: list[str]
    inputs: list[str]
    parameters: list[str]
    x0: np.ndarray
    p0: np.ndarray
    _model: Model | None = field(default=None, repr=False)  # the functions read its tables


def to_casadi(model: Model, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Exported:
    """`inputs` are joints' efforts, such as "pivot.effort". The state is in joint coordinates if there is a tree."""
    require_model(model)
    model, notes = without_held_controllers(model)
    inputs, outputs = list(as_names(inputs, "inputs")), list(as_names(outputs, "outputs"))
    model._actuated = joints = tuple(name.removesuffix(".effort") for name in inputs)
    check_drivable("inputs", model.joints, joints)
    if needs := contact_needs(model):
        raise InputError(f"Smooth equations can't hold {listing(needs)}. Remove those from a copy, and export that.")
    if has_compliance(model):
        raise InputError(
            "contact: compliant contact is found by collision, and has no formula. Export a copy without it."
        )
    if limited := [name for name, joint in model.joints.items() if joint.has_limits()]:
        notes.append(
            f"The limits of {listing(limited)} are not in the equations. Give them to the optimiser as bounds."
        )
    tell(notes)
    assembled = assemble_model(model)
    has_tree = bool(Tree(assembled.mechanism).joints)
    system = make_system(assembled, Form("joint" if has_tree else "cartesian", "unrolled"))
    system.reset()
    eq = system.equations
    s = Symbolic(eq, system.parameters)
    kept = [*indices(eq.state.controlled), *indices(eq.state.angles)]
    x, u = ca.SX.sym("x", len(kept)), ca.SX.sym("u", len(joints))
    y = ca.SX.zeros(eq.size)
    y[kept] = x
    given = ca.SX(eq.inputs)
    given[eq.layout.efforts.index : eq.layout.efforts.index + len(joints), :] = u

    def exported(name: str, values: Symbol) -> ca.Function:
        values = ca.Function(name, [s.t, s.y, s.inputs, s.p], [values])(s.t, y, given, s.p)
        return ca.Function(name, [s.t, x, u, s.p], [values], ["t", "x", "u", "p"], [name], {"cse": True})

    on = eq.mask > 0
    rows = ca.vertcat(
        s.residuals[np.flatnonzero(on & eq.numbering.holonomic).tolist(), :],
        s.row_rates[np.flatnonzero(on).tolist(), :],
    )
    return Exported(
        dynamics=exported("dynamics", s.rate[kept]),
        constraints=exported("constraints", rows),
        outputs=exported("outputs", any_columns(system, s, outputs)),
        states=_state_names(system),
        inputs=inputs,
        parameters=list(assembled.in_symbols[1]),
        x0=system.start[kept],
        p0=np.array(system.values, float),
        _model=model,
    )


def _state_names(system: System) -> list[str]:
    """A joint's own coordinate has its column's name. The others are numbered within the body that they move."""
    eq, nodes = system.equations, system.assembled.mechanism.nodes
    named: dict[int, str] = {}
    if isinstance(eq, JointSpace):
        for name, link in eq.tree.scalar.items():
            named[link.q] = f"{name}.position"
            named[eq.state.speeds.start + link.v] = f"{name}.velocity"
    names = []
    counts: dict[str, int] = {}
    for i, owner in enumerate(eq.owners.tolist()):
        stem = f"{nodes[owner].name}.{'q' if i in indices(eq.state.positions) else 'v'}"
        counts[stem] = counts.get(stem, -1) + 1
        names.append(named.get(i, f"{stem}{counts[stem]}"))
    return names + list(eq.state.user_state_of) + [f"{name}.position" for name in eq.state.angle_of]
