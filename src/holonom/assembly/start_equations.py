"""The equations that decide a model's start, as expressions of its joint coordinates and its parameters."""

from functools import cached_property

import casadi as ca
import numpy as np

from holonom.assembly.assembler import Assembler
from holonom.assembly.dense import Batched
from holonom.assembly.rows import STATED_VELOCITY, assembly_equations, rows_by_element, stated_velocities
from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations.joint_space import JointSpace
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.tree import Tree
from holonom.linalg import algebra as alg
from holonom.linalg.dense import independent_rows
from holonom.parts.element import GROUND_INDEX
from holonom.system.assembled import AssembledModel
from holonom.system.conversion import Conversion
from holonom.system.symbolic import Symbolic


class StartEquations:
    """Rows are zero where they are met, and all but `on_bridges` are scaled by their change in a typical move."""

    closure: Symbol  # the holonomic rows that the tree doesn't meet by itself
    in_loops: Symbol  # how far each joint in a loop is from its stated position
    on_bridges: Symbol  # the same for the `bridges`, in m or rad
    bridges: list[str]  # the joints that lie in no loop and have a stated position or a motion
    rates: Symbol  # the rows at the level of velocities, less the stated velocities

    def __init__(self, assembled: AssembledModel) -> None:
        mechanism, free = assembled.in_symbols
        weights, layout = assembled.cartesian.weights, Layout(mechanism)
        self.assembled = assembled
        self.nominal = np.array([assembled.model.parameters[name] for name in free], float)
        self.tree = Tree(mechanism)
        joint_space = JointSpace(self.tree, weights)
        self.s = Symbolic(joint_space, column(list(free.values())))
        self.unit = joint_space.unit[joint_space.state.speeds]
        self.cartesian_state = self.s.out(joint_space.lifted(), layout.size)
        for index, start in zip(layout.state.user_state_of.values(), mechanism.state_starts, strict=True):
            self.cartesian_state[index] = start
        self.displacement = _from_written_pose(mechanism, layout, self.cartesian_state)
        not_zero = {link.q: 1.0 for link in self.tree.links if link.kind == "ball"} | self.tree.free_slides
        not_zero |= zip(joint_space.state.user_state_of.values(), mechanism.state_starts, strict=True)
        self.written = column([not_zero.get(k, 0.0) for k in range(joint_space.size)])

        held = assembled.stated["position"].keys() | assembled.stated["velocity"].keys()
        velocities = stated_velocities(mechanism)
        equations = assembly_equations(mechanism, layout, weights, held, [element for element, _ in velocities])
        self._cartesian = Symbolic(equations, self.s.p, self.cartesian_state, self.s.t)
        # The same rows in plain numbers tell their order and their scales.
        extra = [element for element, _ in stated_velocities(assembled.mechanism)]
        assembler = Assembler(assembled.mechanism, weights, held, extra)
        assembler.manifold.factor(assembled.start)
        self._set_position_rows(assembler)
        self._set_velocity_rows(assembler, {element.name: values for element, values in velocities})

    @cached_property
    def mass(self) -> Symbol:
        """M along the tree's speeds."""
        return self._twists.T @ self._cartesian.mass @ self._twists

    @cached_property
    def distance(self) -> tuple[Symbol, Symbol]:
        """The squared distance from the pose as written, d² = Σ m |Δx|² + Δθᵀ I Δθ, and the slope of ½ d²."""
        momenta = self._cartesian.mass @ self.displacement
        return self.displacement.T @ momenta, self._twists.T @ momenta

    def independent(self, slopes: Symbol) -> list[int]:
        """The rows that are independent at the model's own start."""
        return independent_rows(self._at_own_start(slopes))

    @cached_property
    def loop_speeds(self) -> list[int] | None:
        """The speeds within loops, if the stated positions decide them all."""
        slopes = self._at_own_start(self.s.slopes(ca.vertcat(self.closure, self.in_loops)))
        speeds = np.flatnonzero(np.abs(slopes).max(axis=0, initial=0) > 1e-9).tolist()
        joints = [e for e in self.tree.mechanism.elements if e.is_joint and e.name in self.tree.joints]
        grounded = {node for joint in joints if GROUND_INDEX in joint.nodes for node in joint.nodes}
        floating = [link for link in self.tree.links if link.parent < 0 and link.node not in grounded]
        # A mechanism that floats recoils as its loops move, by an amount that depends on the way.
        recoils = any(self.assembled.cartesian.bound[link.node] for link in floating if link.v not in speeds)
        if recoils or len(independent_rows(slopes[:, speeds])) < len(speeds):
            return None
        return speeds

    @cached_property
    def _twists(self) -> Symbol:
        """The Cartesian speeds for a unit of each of the tree's."""
        return ca.jacobian(self.cartesian_state[self._cartesian.equations.state.speeds], self.s.v)

    @cached_property
    def _own_start(self) -> np.ndarray:
        assembled = self.assembled
        return Conversion(Tree(assembled.mechanism), assembled.cartesian.layout).from_cartesian(assembled.start)

    def _at_own_start(self, slopes: Symbol) -> np.ndarray:
        """Their values for a typical move along each speed."""
        (values,) = Batched(self.s, [slopes])(self._own_start[None], self.nominal[None])
        return values[0] * self.unit

    def _closing_rows(self, assembler: Assembler) -> list[int]:
        """The rows of all but the tree's joints, without those along a joint's own coordinate."""
        along = set(assembler.row_along.values())
        found: list[int] = []
        for element, rows in rows_by_element(assembler.numbering):
            in_tree = element.is_joint and element.name in self.tree.joints
            if not in_tree and element.law != STATED_VELOCITY:
                found += [row for row in rows if row not in along]
        return found

    def _set_position_rows(self, assembler: Assembler) -> None:
        mechanism, row_along = self.tree.mechanism, assembler.row_along
        residuals = ca.SX(self._cartesian.residuals)
        placed = []
        for name, row in row_along.items():
            joint = mechanism.model.joints[name]
            if joint.motion is not None:
                placed.append(name)
            elif joint.position is not None:
                placed.append(name)
                residuals[row] -= mechanism.value(joint.position)
        scaled = residuals * ca.DM(1 / assembler.manifold.scales)
        self.bridges = [joint.name for joint in assembler.limbs.bridges if joint.name in placed]
        self.closure = scaled[[row for row in self._closing_rows(assembler) if assembler.numbering.holonomic[row]], :]
        self.in_loops = scaled[[row_along[name] for name in placed if name not in self.bridges], :]
        self.on_bridges = residuals[[row_along[name] for name in self.bridges], :]

    def _set_velocity_rows(self, assembler: Assembler, of_nodes: dict[str, list[Scalar]]) -> None:
        mechanism = self.tree.mechanism
        wanted: dict[int, Scalar] = {}
        for element, rows in rows_by_element(assembler.numbering):
            if element.law == STATED_VELOCITY:
                wanted.update(zip(rows, of_nodes[element.name], strict=True))
            elif element.is_joint and element.name in assembler.row_along:
                joint = mechanism.model.joints[element.name]
                if joint.velocity is not None:
                    wanted[rows[-1]] = mechanism.value(joint.velocity)
                elif joint.motion is not None:
                    wanted[rows[-1]] = 0.0  # the row has the motion in it
        targets = column([wanted.get(row, 0.0) for row in range(assembler.numbering.rows)])
        scaled = (self._cartesian.row_rates - targets) * ca.DM(1 / assembler.manifold.scales)
        self.rates = scaled[[*self._closing_rows(assembler), *wanted], :]


def _from_written_pose(mechanism: Mechanism, layout: Layout, y: Symbol) -> Symbol:
    """y ⊖ the pose as written, on symbols."""
    found: list[Scalar] = []
    size = layout.dimensions
    for index, node in enumerate(mechanism.nodes[:-1]):
        start, end = layout.position_start[index : index + 2].tolist()
        pose = entries(y[start:end])
        center = node.to_world(node.center)
        found += [pose[k] - center[k] for k in range(size)]
        if node.kind == "body" and mechanism.flat:
            found.append(pose[size] - node.angle)
        elif node.kind == "body":
            found += _rotation_vector(alg.compose(alg.conjugate(node.quaternion), tuple(pose[size:])))
    return column(found)


def _rotation_vector(quaternion: alg.Vec) -> list[Scalar]:
    """Near no turn it is a series, so that its derivatives stay finite."""
    w, *vector = (ca.SX(x) for x in quaternion)
    square = sum(x * x for x in vector)
    sine = ca.sqrt(ca.fmax(square, 1e-9))
    series = 2 / w * (1 - square / 3)
    gain = ca.if_else(square < 1e-8, series, 2 * ca.sign(w) * ca.atan2(sine, ca.fabs(w)) / sine)
    return [gain * x for x in vector]
