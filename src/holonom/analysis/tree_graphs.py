"""The dynamics of a model's tree as graphs on the arrays q and v that users see.

The tree has speeds u of its own, which differ from v only for free bodies: u = T(q) v and v = S u. So v' = S u' + Ṡ u,
efforts along v are Tᵀ times those along u, and M is Tᵀ M_u T.
"""

from collections.abc import Sequence
from functools import cached_property

import casadi as ca

from holonom.codegen.inlining import Cells, run_on_symbols
from holonom.codegen.program import Memory, Stage, column, entries
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations import gains
from holonom.equations.joint_space import JointSpace
from holonom.equations.outputs import Columns
from holonom.simulation.state_arrays import state_arrays
from holonom.system.joint_system import JointSystem


class TreeGraphs:
    """Each graph is in the symbols `q`, `v` and `third`, which stands for v' or for the efforts. The time is zero."""

    def __init__(self, system: JointSystem) -> None:
        assert isinstance(system.equations, JointSpace)
        self._system, self._eq = system, system.equations
        self.arrays = arrays = state_arrays(system)
        positions, speeds = self._eq.positions, self._eq.velocities
        self.q, self.v, self.third = ca.SX.sym("q", positions), ca.SX.sym("v", speeds), ca.SX.sym("third", speeds)
        self._y = ca.SX.sym("y", positions + speeds)  # the tree's own positions and speeds
        self._u = self._y[positions:]
        self._own_state = arrays.own_state(ca.vertcat(self.q, self.v))
        self._t = ca.jacobian(self._own_state[positions:], self.v)

    def mass_matrix(self) -> Symbol:
        lower = ca.SX(self._u.numel(), self._u.numel())
        for (i, j), value in self._eq.tree_mass(self._memory).items():
            lower[i, j] = value
        return self._finished(ca.tril2symm(ca.tril(self._t.T @ ca.tril2symm(ca.tril(lower)) @ self._t)))

    def inverse(self, accelerations: Symbol) -> Symbol:
        rates = entries(self._t @ (accelerations - self._turning))
        return self._finished(self._t.T @ column(self._eq.tree_efforts(self._memory, self._passive_forces, rates)))

    def forward(self) -> Symbol:
        s = ca.jacobian(self._read_speeds, self._u)
        rates = self._eq.tree_rates(self._memory, self._passive_forces, entries(s.T @ self.third))
        return self._finished(s @ column(rates) + self._turning)

    def columns(self, names: Sequence[str]) -> Symbol:
        return self._finished(self._columns(names))

    def center_of_mass(self) -> Symbol:
        nodes, motion = self._eq.mechanism.nodes[:-1], self._memory["motion"]
        moment = sum(node.mass * column(motion.center(i)) for i, node in enumerate(nodes))
        return self._finished(moment / sum(node.mass for node in nodes))

    def jacobian(self, velocities: Sequence[str]) -> Symbol:
        return self._finished(ca.jacobian(self._columns(velocities), self._u) @ self._t)

    def _columns(self, names: Sequence[str]) -> Symbol:
        return self._output(Columns(self._eq, names, spare=len(names)).stages(), len(names))

    @cached_property
    def _read_speeds(self) -> Symbol:
        """v = S u."""
        return self._output(self.arrays.reading_stages(()), self.arrays.width)[self._eq.positions :]

    @cached_property
    def _turning(self) -> Symbol:
        """Ṡ u."""
        positions = self._eq.positions
        return ca.jtimes(self._read_speeds, self._y[:positions], self._output(self._eq.position_rate(), positions))

    @cached_property
    def _memory(self) -> Memory:
        return self._run(self._eq.matrices)

    @cached_property
    def _passive_forces(self) -> dict[int, Scalar]:
        return gains.on_groups(self._eq, lambda load: load.passive + load.inertial, self._memory)

    def _output(self, stages: Sequence[Stage], size: int) -> Symbol:
        out = self._run(stages)["out"]
        return column([out[k] for k in range(size)])

    def _run(self, stages: Sequence[Stage]) -> Memory:
        state = entries(self._y) + self._system.start[self._y.numel() :].tolist()
        memory: Memory = {name: Cells(lambda _: 0.0) for name in ("t", "out", "work")}
        memory |= {"y": Cells(state.__getitem__), "inputs": Cells(self._eq.inputs.tolist().__getitem__)}
        run_on_symbols(stages, memory)
        return memory

    def _finished(self, graph: Symbol) -> Symbol:
        """In the user's symbols and the parameters' values."""
        inner = ca.vertcat(self._y, self._system.parameters)
        return ca.densify(ca.substitute(graph, inner, ca.vertcat(self._own_state, column(self._system.values))))
