"""A formulation's programs as CasADi expressions of the time, the state, the inputs and the parameters."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import casadi as ca

from holonom.codegen.inlining import Cells, run_on_symbols
from holonom.codegen.program import Memory, Place, Stage, column, entries
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations import stepping
from holonom.equations.formulation import Formulation
from holonom.equations.joint_space import JointSpace
from holonom.equations.outputs import Columns
from holonom.errors import InputError
from holonom.model.columns import find_column, is_gap, is_reaction
from holonom.system.system import System


class Symbolic:
    """`p` are the symbols that the equations' constants depend on. `y` may be given as expressions of other symbols."""

    def __init__(self, equations: Formulation, p: Symbol, y: Symbol | None = None, t: Symbol | None = None) -> None:
        self.equations = equations
        self.p = p
        self.t = ca.SX.sym("t") if t is None else t
        self.y = ca.SX.sym("y", equations.size) if y is None else y
        self.inputs = ca.SX.sym("inputs", len(equations.inputs))
        self.q = self.y[equations.state.positions]
        self.v = self.y[equations.state.speeds]
        self.z = self.y[equations.state.user_states, :]
        self._given = {"t": [self.t], "y": entries(self.y), "inputs": entries(self.inputs)}

    def replace_inputs(self, start: Place, values: Symbol) -> None:
        """From now on, programs read these expressions there."""
        self._given["inputs"][start.index : start.index + values.numel()] = entries(values)

    def run(self, stages: Sequence[Stage], work: Mapping[Place, Symbol] | None = None) -> Memory:
        """`work` holds columns to lay into the scratch memory first."""
        memory = {array: Cells(values.__getitem__) for array, values in self._given.items()}
        memory |= {array: Cells(lambda _: 0.0) for array in ("out", "work")}
        for place, values in (work or {}).items():
            memory["work"].update(enumerate(entries(values), place.index))
        run_on_symbols(stages, memory)
        return memory

    def read(
        self, stages: Sequence[Stage], place: Place, size: int, work: Mapping[Place, Symbol] | None = None
    ) -> Symbol:
        cells = self.run(stages, work)[place.array]
        return column([cells[place.index + k] for k in range(size)])

    def out(self, stages: Sequence[Stage], size: int, work: Mapping[Place, Symbol] | None = None) -> Symbol:
        return self.read(stages, Place("out", 0), size, work)

    def state_after(self, stages: Sequence[Stage], work: Mapping[Place, Symbol] | None = None) -> Symbol:
        return self.read(stages, Place("y", 0), self.equations.size, work)

    def effort(self, joint: str) -> Scalar:
        return self.inputs[int(self.equations.layout.effort([joint]).index[0])]

    @cached_property
    def rate(self) -> Symbol:
        """y', with the constraints solved for."""
        return self.out(self.equations.rate(), self.equations.size)

    @cached_property
    def position_rate(self) -> Symbol:
        return self.out(self.equations.frames + self.equations.position_rate(), self.equations.positions)

    @cached_property
    def state_rates(self) -> Symbol:
        """z', of the user's states."""
        eq = self.equations
        stages = eq.state_rates(Place("out", 0))
        return self.read(stages and eq.frames + stages, Place("out", eq.state.user_states.start), self.z.numel())

    @cached_property
    def directions(self) -> Symbol:
        """N, with q' = N v."""
        return ca.jacobian(self.position_rate, self.v)

    def slopes(self, values: Symbol) -> Symbol:
        """How values change with a small move along each speed."""
        return ca.jacobian(values, self.q) @ self.directions

    def change(self, values: Symbol, accelerations: Symbol | None = None) -> Symbol:
        """The time derivative of values. Without `accelerations`, v is held."""
        held = ca.SX.zeros(self.v.shape) if accelerations is None else accelerations
        moving = ca.vertcat(self.t, self.q, self.v)
        return ca.jtimes(values, moving, ca.vertcat(1, self.position_rate, held))

    def moved(self, move: Symbol) -> Symbol:
        """y ⊕ move."""
        eq = self.equations
        return self.state_after(eq.displacement() + eq.normalization(), {eq.solution: move})

    def columns(self, names: Sequence[str]) -> Symbol:
        for name in names:
            if is_gap(self.equations.mechanism.model, name):
                raise InputError(f"{name}: only a run gives the gap of a pair. Use the positions of its bodies.")
        distinct = list(dict.fromkeys(names))
        values = entries(self.out(Columns(self.equations, distinct, len(distinct)).stages(), len(distinct)))
        return column([values[distinct.index(name)] for name in names])

    def columns_given(self, names: Sequence[str], accelerations: Symbol, multipliers: Symbol) -> Symbol:
        """In Cartesian coordinates, with v' and λ given and not solved for."""
        eq = self.equations
        stages = eq.frames + Columns(eq, names, len(names)).from_solution()
        return self.out(stages, len(names), {eq.x: ca.vertcat(accelerations, -multipliers)})

    @cached_property
    def residuals(self) -> Symbol:
        """Φ, with zeros on the rows that are not holonomic."""
        return self._rows(velocity_level=False)

    @cached_property
    def row_rates(self) -> Symbol:
        """G v + g."""
        return self._rows(velocity_level=True)

    @cached_property
    def mass(self) -> Symbol:
        """M, in Cartesian coordinates."""
        n = self.equations.velocities
        cells = self.run(stepping.mass_matrix(self.equations))["out"]
        places = sorted(cells)
        return ca.SX.triplet(
            [k % n for k in places], [k // n for k in places], column([cells[k] for k in places]), n, n
        )

    @cached_property
    def forces(self) -> Symbol:
        """f, in Cartesian coordinates."""
        return self.out(stepping.forces(self.equations, lambda _, load: load.force), self.equations.velocities)

    def _rows(self, velocity_level: bool) -> Symbol:
        eq = self.equations
        return -self.read(eq.frames + eq.row_sides(velocity_level), eq.solution + eq.velocities, eq.rows)


def any_columns(system: System, s: Symbolic, names: Sequence[str]) -> Symbol:
    """In joint coordinates, reactions come from the Cartesian equations at the same state, with the start's mask."""
    eq = system.equations
    reactions = [
        name for name in names if is_reaction(*find_column(system.model, name)[1:]) and isinstance(eq, JointSpace)
    ]
    own = [name for name in names if name not in reactions]
    found = dict(zip(own, entries(s.columns(own)), strict=True))
    if reactions and isinstance(eq, JointSpace):
        twin = System(system.assembled, "unrolled", system.extras)
        twin.reset()
        other = Symbolic(twin.equations, s.p)
        given = ca.SX(twin.equations.inputs)
        for joint, slot in eq.layout.actuated.items():
            given[twin.equations.layout.efforts.index + slot] = s.effort(joint)
        function = ca.Function("reactions", [other.t, other.y, other.inputs, s.p], [other.columns(reactions)])
        found |= zip(reactions, entries(function(s.t, s.out(eq.lifted(), eq.layout.size), given, s.p)), strict=True)
    return column([found[name] for name in names])
