"""`JointSystem`: a `System` in joint coordinates, and the choice between the two."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from holonom.codegen.program import Call, Place, Stage
from holonom.codegen.pruning import pruned
from holonom.codegen.structs import Function
from holonom.equations.compliance import Compliance
from holonom.equations.formulation import Formulation
from holonom.equations.joint_space import JointSpace
from holonom.equations.link_loops import stretches_of
from holonom.equations.looped_tree import LoopedTree
from holonom.equations.mechanism import Mechanism
from holonom.equations.state import NO_EXTRAS, Extras
from holonom.equations.tree import Tree
from holonom.system import choice
from holonom.system.assembled import AssembledModel
from holonom.system.conversion import Conversion
from holonom.system.rows import column_stages, row_stages, split_reactions
from holonom.system.system import Form, System


def make_system(assembled: AssembledModel, form: Form, compliance: Compliance | None = None) -> System:
    if assembled.model.beams:  # no tree holds their nodes, and their elements are many and alike
        form = form._replace(coordinates="cartesian", style="looped")
    stiff = choice.very_stiff(assembled) if form.stiff_springs_as_unknowns else []
    modes = assembled.mechanism.live_keys.switches.mode_count if form.frozen_switches else 0
    extras = Extras(tuple(stiff), contact=form.contact, modes=modes, compliance=compliance, beam_step=form.beam_step)
    if assembled.called_back:
        return System(assembled, form.style, extras)
    if not form.contact and (tree := choice.choose_looped_tree(assembled.cartesian, form.coordinates, form.style)):
        return LoopedJointSystem(assembled, tree, extras)
    tree = choice.choose_tree(assembled.cartesian, form.coordinates, form.style)
    return JointSystem(assembled, tree, extras) if tree else System(assembled, form.style, extras)


class JointSystem(System):
    """Reactions come from `in_cartesian`, since they need every joint's rows and the least norm over all of them."""

    style = "unrolled"

    def __init__(self, assembled: AssembledModel, tree: Tree, extras: Extras = NO_EXTRAS) -> None:
        self.tree = tree
        self._conversion = Conversion(tree, assembled.cartesian.layout)
        super().__init__(assembled, self.style, extras)
        if tree.mechanism.flat:
            self._restore_written_angles(tree)

    def _restore_written_angles(self, tree: Tree) -> None:
        """In the plane a joint's angle is the difference of two bodies', which rounds it if those are large."""
        assembled = self.assembled
        rounding = 1e-15 * np.abs(assembled.start[: assembled.cartesian.positions]).max()
        for name, link in tree.scalar.items():
            written = assembled.stated["position"].get(name, 0.0)
            if link.kind == "turn" and abs(self.start[link.q] - written) < min(rounding, 1e-7):
                self.start[link.q] = written

    def _formulate(self, mechanism: Mechanism) -> Formulation:
        tree, cartesian = self._conversion.tree, self.assembled.cartesian
        equations = JointSpace(tree if mechanism is tree.mechanism else Tree(mechanism), cartesian.weights, self.extras)
        if self.extras.contact:
            self.cartesian = self.in_cartesian.cartesian
        if equations.rows:
            self._weigh_rows(equations)
        return equations

    def _weigh_rows(self, equations: JointSpace) -> None:
        """On the tree a whole row can vanish, so its weight is taken from the same row in Cartesian coordinates."""
        cartesian, own = self.assembled.cartesian, equations.numbering
        paths = (element.path for element in cartesian.numbering.elements)
        end_of = dict(zip(paths, cartesian.numbering.row_start[1:], strict=True))
        rows = np.concatenate(
            [end_of[element.path] + np.arange(-size, 0) for element, size in zip(own.elements, own.sizes, strict=True)]
        )
        manifold, data = self.assembled.manifold, equations.saddle.data
        manifold.factor(self.assembled.start)
        data.mobility[equations.velocities :][: len(rows)] = manifold.row_weights(cartesian.weights.mobility)[rows]
        data.metric[equations.velocities :] = manifold.scales[rows] ** 2

    def to_cartesian(self, y: np.ndarray) -> np.ndarray:
        return self._conversion.to_cartesian(y[self.equations.state.own])

    def from_cartesian(self, state: np.ndarray) -> np.ndarray:
        own = self._conversion.from_cartesian(state)
        return np.pad(own, (0, self.equations.size - len(own)))

    def reset(self) -> None:
        super().reset()
        if "in_cartesian" in self.__dict__:
            self.in_cartesian.reset()

    @cached_property
    def in_cartesian(self) -> System:
        system = System(self.assembled, "looped" if self.extras.contact else "auto", self.extras)
        system.reset()
        return system

    def _lifting(self) -> list[Stage]:
        return [Call(self.lift, Place("y", 0), self.equations.layout.y)]

    @cached_property
    def lift(self) -> Function:
        """From the state to the Cartesian one."""
        assert isinstance(self.equations, JointSpace)
        return self.compile(self.equations.lifted())

    @cached_property
    def _first_mask(self) -> np.ndarray:
        if self.assembled.redundancy.count:
            chooser = self.row_chooser
            for pose in reversed(self.assembled.redundancy.poses):
                chooser.matrices(0.0, self.from_cartesian(pose), None)
                chooser.choose(0.0, chooser.values, None)
        return self.equations.mask.copy()

    @cached_property
    def matrices(self) -> Function:
        return self.compile(self.equations.matrices, self.matrix_entries)

    def _observer(self, columns: Sequence[str], source: str) -> Function:
        """Write the Cartesian state into `work`, and have the Cartesian equations write their columns from it."""
        layout, y, out = self.equations.layout, Place("y", 0), Place("out", 0)
        if self.extras.contact:
            # The forces of contact are inputs of the Cartesian equations only, so all columns come from those.
            stages: list[Stage] = [Call(self.lift, y, layout.y)]
            rest = self.in_cartesian._observer(columns, source)
        else:
            others, reactions = split_reactions(self.model, columns)
            own = row_stages(self.equations, others, source)
            if not any(reactions):
                return self.compile(own)
            first = self.compile(own, kept=range(layout.y.index, layout.y.index + layout.size))
            stages = [Call(first, y, out)]
            rest = self.in_cartesian.compile(column_stages(self.in_cartesian.equations, reactions))
        if self.assembled.redundancy.count:
            stages.append(Call(self.in_cartesian.row_chooser, layout.y, out))
        return self.bind([*stages, Call(rest, layout.y, out)])


class LoopedJointSystem(JointSystem):
    """For a tree with no rows, of any size."""

    style = "looped"

    def _formulate(self, mechanism: Mechanism) -> Formulation:
        stretches = stretches_of(self.tree)
        assert stretches is not None
        tree = self.tree if mechanism is self.tree.mechanism else Tree(mechanism)
        return LoopedTree(tree, stretches, self.assembled.cartesian.weights, self.extras)

    def compile(self, stages: Sequence[Stage], kept: range = range(0)) -> Function:
        return self.bind(pruned(stages, len(self.equations.work), kept))
