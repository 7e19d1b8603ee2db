"""Checks of the kinds that users register, for the mistakes that would otherwise give a wrong answer quietly.

The package's own kinds are checked by its tests, and cost a run nothing here.
"""

import numpy as np

from holonom.codegen.symbols import is_number, is_zero
from holonom.equations.cartesian import Cartesian
from holonom.equations.groups import Group
from holonom.equations.joint_space import closing_hinges
from holonom.equations.outputs import Columns
from holonom.equations.state import StateLayout
from holonom.equations.tree import Tree
from holonom.errors import InputError
from holonom.model.columns import ACCELERATIONS, REACTIONS
from holonom.parts.element import Element
from holonom.system.conversion import Conversion
from holonom.system.manifold import Manifold

_TOLERANCE = 1e-7  # far above rounding, and far below what a wrong freedom leaves in a typical move
_ROUNDING = 1e-12  # of a singular value, over the largest entry
_REMEDY = "Correct one of the two, or leave freedoms out."


def check_own_kinds(cartesian: Cartesian) -> None:
    groups = [group for group in cartesian.parts if (kind := group.elements[0].kind) and not kind.is_built_in()]
    for group in groups:
        _check_law(group)
    joints = [group for group in groups if group.elements[0].is_joint]
    if not joints:
        return
    tree = Tree(cartesian.mechanism)
    members = [(g, k) for g in joints for k, element in enumerate(g.elements) if element.name in tree.joints]
    if members:
        trial = _Trial(cartesian, tree)
        for group, instance in members:
            trial.check(group, instance)
        trial.check_positions([group.elements[instance] for group, instance in members])


def _refusal(element: Element, cause: str) -> InputError:
    assert element.kind is not None
    return InputError(f"{element.path}: in the class {element.kind.__name__}, {cause}")


def _check_law(group: Group) -> None:
    element, terms = group.elements[0], group.terms
    assert element.kind is not None
    if any(is_number(load.velocity) and not is_zero(load.velocity) for load in terms.loads):
        raise _refusal(element, "a load has a constant for its velocity. Write Load(velocity, drive=force).")
    known = terms.columns.keys() | REACTIONS | ACCELERATIONS
    for name in element.kind.columns(group.scope.layout.dimensions):
        if name not in known:
            raise _refusal(element, f'the law gives no value for the column "{name}". Add it to Terms.columns.')


class _Trial:
    """The tree at a state that is special in no way. Each joint's rows must hold there, and allow no other motion."""

    def __init__(self, cartesian: Cartesian, tree: Tree) -> None:
        self.cartesian = cartesian
        self.tree = tree
        self.y = _arbitrary_state(tree, cartesian)  # in joint coordinates
        self.state = Conversion(tree, cartesian.layout).to_cartesian(self.y)
        self.tolerance = _TOLERANCE * max(1.0, cartesian.weights.length)
        self.manifold = Manifold(cartesian)
        self.residuals = np.maximum(abs(self.manifold.row_values(self.state)), abs(self.manifold.row_rates(self.state)))
        self.manifold.run(cartesian.matrices, self.state)
        entries = self.manifold.entries
        self.entry_rows = entries.a - cartesian.velocities  # in G. Those of M come out negative
        self.entry_speeds = entries.b

    def check(self, group: Group, instance: int) -> None:
        element, terms = group.elements[instance], group.terms
        keeps_its_law = element.joint.has_position or element.joint.acts_in_tree
        if not keeps_its_law and (terms.loads or terms.inertias or terms.gaps):
            raise _refusal(element, "joint coordinates would drop all of the law but its rows. Leave freedoms out.")
        count = len(terms.rows)
        if "motion" in element.variant:
            count -= 1  # its last row, which the tree keeps
        rows = group.first_row[instance] + np.arange(count)
        if not np.all(self.residuals[rows] <= self.tolerance):
            raise _refusal(element, f"freedoms allows a motion that rows forbids. {_REMEDY}")

        carried = self.tree.carried[element.name]
        left = self._freedoms_left(rows, carried)
        given = sum(len(link.speeds) for link in self.tree.links if link.node == carried)
        if left != given:
            raise _refusal(element, f"rows leaves {left} freedom(s), and freedoms gives {given}. {_REMEDY}")

    def check_positions(self, joints: list[Element]) -> None:
        """Drives and springs act on the freedom in joint coordinates, and on the position in Cartesian ones."""
        scalar = [element for element in joints if element.joint.has_position]
        found = np.zeros(len(scalar) + 1)
        columns = Columns(self.cartesian, [f"{element.name}.position" for element in scalar], len(scalar))
        self.manifold.run(columns.stages(), self.state, found)
        for element, position in zip(scalar, found[:-1], strict=True):
            if not abs(position - self.y[self.tree.scalar[element.name].q]) <= self.tolerance:
                raise _refusal(element, "the position is not that of the freedom. Check turns, and the freedom's axis.")

    def _freedoms_left(self, rows: np.ndarray, node: int) -> int:
        """The node's speeds, less the rank of these rows of G on them."""
        speeds = np.arange(*self.cartesian.layout.velocity_start[node : node + 2])
        chosen = np.isin(self.entry_rows, rows) & np.isin(self.entry_speeds, speeds)
        if not chosen.any():
            return len(speeds)
        G = np.zeros((len(rows), len(speeds)))
        places = (self.entry_rows[chosen] - rows[0], self.entry_speeds[chosen] - speeds[0])
        np.add.at(G, places, self.manifold.values[chosen])
        G *= self.manifold.unit[speeds]
        return len(speeds) - int(np.linalg.matrix_rank(G, _ROUNDING * abs(G).max()))


def _arbitrary_state(tree: Tree, cartesian: Cartesian) -> np.ndarray:
    hinges = closing_hinges(tree, cartesian.layout)
    state = StateLayout(tree.positions, tree.velocities, hinges, user_states=list(cartesian.state.user_state_of))
    y = np.random.default_rng(0).uniform(0.2, 0.6, state.size)
    for link in tree.links:
        if link.kind == "slide":
            y[link.q] *= cartesian.weights.length
        elif link.kind == "ball":
            y[link.positions] /= np.linalg.norm(y[link.positions])
    return y
