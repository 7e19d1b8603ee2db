"""Joint coordinates: a spanning tree, with the joints that close loops kept as rows.

The tree gives each node's Cartesian state, so springs, forces and rows are the very groups of the Cartesian form. What
they work out is carried back along the tree. These programs can only be unrolled; `looped_tree` has loops.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from holonom.codegen.inlining import View
from holonom.codegen.program import Memory, Place, Recursion, Stage, each
from holonom.codegen.symbols import Scalar
from holonom.equations import compliant_stages, recursions
from holonom.equations.formulation import Formulation, normalized, turned_by
from holonom.equations.groups import make_groups
from holonom.equations.kinematics import REST, Motion, Spatial, plus
from holonom.equations.layout import Layout
from holonom.equations.links import Link
from holonom.equations.numbering import Numbering
from holonom.equations.state import NO_EXTRAS, Extras, StateLayout, indices
from holonom.equations.tree import Tree
from holonom.equations.weights import Weights
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pattern import Pattern, find_pattern
from holonom.linalg.saddle import SaddleEntries
from holonom.parts.element import Element
from holonom.parts.joints.kind import IN_TREE

LinkLaw = Callable[[Link, Vec, Vec], Vec]  # from a link, its positions and its speeds, to a value for each position


class JointSpace(Formulation):
    name = "joint"

    def __init__(self, tree: Tree, weights: Weights, extras: Extras = NO_EXTRAS) -> None:
        self.tree, self.mechanism = tree, tree.mechanism
        self.layout = layout = Layout(self.mechanism, list(tree.scalar), extras)
        self.positions, self.velocities = tree.positions, tree.velocities
        hinges, user_states = closing_hinges(tree, layout), list(layout.state.user_state_of)
        self.state = StateLayout(tree.positions, tree.velocities, hinges, extras, user_states)
        self.size = self.state.size
        links = [link for link in tree.links for _ in link.positions]
        links += [link for link in tree.links for _ in link.speeds]
        self.unit = np.array([weights.length if link.kind == "slide" else 1.0 for link in links])
        self.owners = np.array([link.node for link in links], int)

        elements, count = self.mechanism.elements, self.mechanism.node_count
        silent = tree.joints - tree.scalar.keys()
        others = [e for e in elements[count:] if not e.is_joint or e.name not in silent]
        acting = [e for e in elements if e.is_joint and e.name in silent and e.joint.acts_in_tree]
        others += [replace(e, variant=(*e.variant, IN_TREE)) for e in acting]
        self.nodes, self.parts = (make_groups(self.mechanism, layout, chosen) for chosen in (elements[:count], others))
        self._armatures = self._armatures_of_balls(acting)
        self._speeds = layout.velocities + len(tree.scalar)
        self._node_of = np.repeat(np.arange(count), np.diff(layout.velocity_start)).tolist()
        self._scalar_speeds = [link.v for link in tree.scalar.values()]
        self.numbering = Numbering(self.parts, self._speeds, layout.work)
        self.x, self.solution = layout.work.take(self._speeds), layout.work.take(self.velocities + self.numbering.rows)
        self._allocate(*self._lay_out(bool(weights.deficient.any())))
        self.frames = [Recursion(self._place_frames)]
        entries = [stage for group in self.parts for stage in group.reader.block(self.numbering.stores(group))]
        self.matrices = [*self.frames, *entries, Recursion(self._fill_matrices)]

    def _armatures_of_balls(self, joints: Sequence[Element]) -> dict[int, Scalar]:
        """By the tree's speed. There they lie on M's diagonal, so their groups' entries of M are not needed."""
        for group in self.parts:
            if IN_TREE in group.elements[0].variant:
                group.mass = []
        of_node = {self.tree.carried[e.name]: e.data["armature"] for e in joints if "armature" in e.variant}
        return {k: of_node[link.node] for link in self.tree.links if link.node in of_node for k in link.speeds}

    def position_rate(self) -> list[Stage]:
        def rate(link: Link, q: Vec, v: Vec) -> Vec:
            return alg.compose(q, (0.0, *alg.scale(0.5, v))) if link.kind == "ball" else v

        return self._each_link(self.tree.links, "out", Place("y", self.positions), rate)

    def displacement(self) -> list[Stage]:
        def moved(link: Link, q: Vec, move: Vec) -> Vec:
            return turned_by(q, move) if link.kind == "ball" else (q[0] + move[0],)

        return self._each_link(self.tree.links, "y", self.solution, moved)

    def pulled(self) -> list[Stage]:
        """Jᵀ times the Cartesian forces at `x`, as a right side at `solution`."""

        def run(memory: Memory) -> None:
            x = View(memory, self.x)
            found = self.pull(memory["motion"], {k: x[k] for k in range(self.layout.velocities)})
            memory["work"].update(
                (self.solution.index + k, found.get(k, 0.0)) for k in range(self.velocities + self.rows)
            )

        return [*self.frames, Recursion(run)]

    def pushed(self, with_bias: bool) -> list[Stage]:
        """The Cartesian accelerations for the v' at `solution`, into `out`. Without the bias, that is J v'."""

        def stop(memory: Memory) -> None:
            memory["motion"] = Motion(self.tree, View(memory, Place("y", 0)), [0.0] * self.velocities)

        stages = [*(self.frames if with_bias else [Recursion(stop)]), Recursion(self._spread)]
        return stages + each(self.layout.velocities, lambda a: a, Place("out", 0), self.x)

    def lifted(self) -> list[Stage]:
        """The Cartesian state, into `out`."""
        return self.frames + each(self.layout.size, lambda x: x, Place("out", 0), self.layout.y)

    def _normalizing(self) -> list[Stage]:
        balls = [link for link in self.tree.links if link.kind == "ball"]
        return self._each_link(balls, "y", Place("y", self.positions), lambda _link, q, _v: normalized(q))

    def _each_link(self, links: list[Link], array: str, speeds: Place, law: LinkLaw) -> list[Stage]:
        def run(memory: Memory) -> None:
            for link in links:
                q = tuple(memory["y"][k] for k in link.positions)
                v = tuple(View(memory, speeds)[k] for k in link.speeds)
                memory[array].update(enumerate(law(link, q, v), link.q))

        return [Recursion(run)] if links else []

    def motion_equations(self) -> list[Stage]:
        """The values of M and G, and the right side at `solution`, with nothing solved."""
        return [*self.frames, *self._all_sides(False), Recursion(self._fill_matrices), Recursion(self._fill_sides)]

    def _all_sides(self, baumgarte: bool) -> list[Stage]:
        stages = each(self._speeds, lambda: 0.0, self.x) + compliant_stages.adding_forces(self.layout, self.x)
        return stages + [stage for group in self.parts for stage in self._sides(group, baumgarte)]

    def _solve(self, baumgarte: bool) -> list[Stage]:
        stages = self._all_sides(baumgarte)
        if not self.rows:
            return [*stages, Recursion(self._articulated), Recursion(self._spread)]
        stages += [Recursion(self._fill_matrices), Recursion(self._fill_sides)]
        return [*stages, *self.saddle.factor(), *self.saddle.solve(self.solution), Recursion(self._spread)]

    def _place_frames(self, memory: Memory) -> None:
        layout, y = self.layout, View(memory, Place("y", 0))
        motion = memory["motion"] = Motion(self.tree, y, y[self.positions :])
        for node, turns in enumerate(layout.is_body.tolist()):
            size, flat = layout.dimensions, layout.dimensions == 2
            _defer(memory, layout.pose(node), size, partial(motion.center, node))
            speeds = int(layout.velocity_start[node + 1] - layout.velocity_start[node])
            _defer(memory, layout.twist(node), speeds, partial(motion.twist, node))
            if turns:
                _defer(memory, layout.pose(node) + size, 1 if flat else 4, partial(motion.attitude, node))
                _defer(memory, layout.rotation(node), 2 if flat else 9, partial(motion.rotation, node))
        state, coordinates = View(memory, layout.y), View(memory, layout.coordinates)
        for i, link in enumerate(self.tree.scalar.values()):
            coordinates[2 * i], coordinates[2 * i + 1] = y[link.q], y[self.positions + link.v]
        for part in ("user_states", "work", "modes", "contact_work"):
            places = zip(indices(getattr(layout.state, part)), indices(getattr(self.state, part)), strict=True)
            for cartesian, own in places:
                state[cartesian] = y[own]
        for name, index in layout.state.angle_of.items():
            state[index] = y[self.tree.scalar[name].q if name in self.tree.scalar else self.state.angle_of[name]]

    def _gather(self, motion: Motion, forces: Mapping[int, Scalar]) -> tuple[dict[int, Spatial], dict[int, Scalar]]:
        """Forces on the groups' speeds, as forces on links and efforts along the tree's speeds."""
        start, first_joint = self.layout.velocity_start.tolist(), self.layout.velocities
        wrenches: dict[int, Spatial] = {}
        for node in sorted({self._node_of[k] for k, x in forces.items() if k < first_joint and not alg.is_zero(x)}):
            own, link = [forces.get(k, 0.0) for k in range(start[node], start[node + 1])], self.tree.link_of[node]
            wrenches[link] = plus(wrenches.get(link, REST), motion.wrench(node, own))
        return wrenches, {self._scalar_speeds[k - first_joint]: x for k, x in forces.items() if k >= first_joint}

    def pull(self, motion: Motion, forces: Mapping[int, Scalar]) -> dict[int, Scalar]:
        """Jᵀ f."""
        wrenches, efforts = self._gather(motion, forces)
        found = recursions.joint_forces(motion, wrenches)
        return found | {k: found.get(k, 0.0) + x for k, x in efforts.items()}

    def _entries(self, memory: Memory) -> tuple[list[tuple[int, int, Scalar]], list[dict[int, Scalar]]]:
        """The groups' entries of M, and their rows of G."""
        n, values = self.numbering, View(memory, self.numbering.values)
        masses, rows = [], [dict[int, Scalar]() for _ in range(n.rows)]
        for k, (a, b) in enumerate(zip(n.a.tolist(), n.b.tolist(), strict=True)):
            if a < self._speeds:
                masses.append((a, b, values[k]))
                if a != b:
                    masses.append((b, a, values[k]))
            else:
                rows[a - self._speeds][b] = rows[a - self._speeds].get(b, 0.0) + values[k]
        return masses, rows

    def tree_rates(self, memory: Memory, forces: Mapping[int, Scalar], efforts: Sequence[Scalar]) -> list[Scalar]:
        """v' of the tree alone, under forces on the groups' speeds and efforts along its own."""
        motion = memory["motion"]
        applied, of_joints = self._gather(motion, forces)
        _, armature = self._gather(motion, {a: value for a, _, value in self._entries(memory)[0]})
        totals = [alg.plus(of_joints.get(k, 0.0), effort) for k, effort in enumerate(efforts)]
        armature |= self._armatures
        armatures = [armature.get(k, 0.0) for k in range(self.velocities)]
        return recursions.forward_dynamics(motion, self.mechanism.gravity, applied, totals, armatures)

    def tree_efforts(self, memory: Memory, forces: Mapping[int, Scalar], rates: list[Scalar]) -> list[Scalar]:
        """What the tree alone needs along its speeds for v' = `rates`, beyond these forces on the groups' speeds."""
        motion, accelerations, left = memory["motion"], View(memory, self.x), dict(forces)
        self._spread(memory, rates)
        for a, b, value in self._entries(memory)[0]:
            left[a] = left.get(a, 0.0) - alg.times(value, accelerations[b])
        applied, efforts = self._gather(motion, left)
        needed = recursions.inverse_dynamics(motion, self.mechanism.gravity, applied, rates)
        efforts |= {k: alg.minus(efforts.get(k, 0.0), alg.times(a, rates[k])) for k, a in self._armatures.items()}
        return [alg.minus(effort, efforts.get(k, 0.0)) for k, effort in enumerate(needed)]

    def tree_mass(self, memory: Memory) -> dict[tuple[int, int], Scalar]:
        """M. Only its lower triangle is whole."""
        motion = memory["motion"]
        matrix = recursions.mass_matrix(motion)
        matrix |= {(k, k): matrix.get((k, k), 0.0) + a for k, a in self._armatures.items()}
        jacobian = cache(lambda speed: self.pull(motion, {speed: 1.0}))
        for a, b, value in self._entries(memory)[0]:
            for (i, left), (j, right) in itertools.product(jacobian(a).items(), jacobian(b).items()):
                matrix[i, j] = matrix.get((i, j), 0.0) + alg.times(alg.times(left, value), right)
        return matrix

    def _articulated(self, memory: Memory) -> None:
        x = View(memory, self.x)
        rates = self.tree_rates(memory, {k: x[k] for k in range(self._speeds)}, [0.0] * self.velocities)
        memory["work"].update(enumerate(rates, self.solution.index))

    def _fill_matrices(self, memory: Memory) -> None:
        motion, matrix, rows = memory["motion"], self.tree_mass(memory), self._entries(memory)[1]
        for row, slopes in enumerate(rows, self.velocities):
            matrix |= {(row, k): value for k, value in self.pull(motion, slopes).items()}
        entries, values = self.saddle.entries, View(memory, self.saddle.entries.values)
        for k, place in enumerate(zip(entries.a.tolist(), entries.b.tolist(), strict=True)):
            values[k] = matrix.get(place, 0.0)

    def _fill_sides(self, memory: Memory) -> None:
        """With v' = 0 the nodes still accelerate, which takes its share of the forces and of each row."""
        x, solution = View(memory, self.x), View(memory, self.solution)
        needed = self.tree_efforts(memory, {k: x[k] for k in range(self._speeds)}, [0.0] * self.velocities)
        for row, slopes in enumerate(self._entries(memory)[1], self.velocities):
            solution[row] -= sum(alg.times(slope, x[k]) for k, slope in slopes.items())
        for k, effort in enumerate(needed):
            solution[k] = -effort

    def _spread(self, memory: Memory, rates: list[Scalar] | None = None) -> None:
        """From v' to the accelerations of the groups' speeds, at `x`."""
        motion, start = memory["motion"], self.layout.velocity_start.tolist()
        rates = rates or [View(memory, self.solution)[k] for k in range(self.velocities)]
        of_links = cache(lambda: motion.accelerations(rates))
        for node, (first, end) in enumerate(itertools.pairwise(start)):
            rate = partial(lambda node: motion.twist_rate(node, of_links()[self.tree.link_of[node]]), node)
            _defer(memory, self.x + first, end - first, rate)
        memory["work"].update(enumerate((rates[k] for k in self._scalar_speeds), self.x.index + start[-1]))

    def _lay_out(self, stiffen: bool) -> tuple[SaddleEntries, Pattern]:
        """Speeds are eliminated from the leaves inwards, which makes no fill in M, and then the rows."""
        n, tree = self.numbering, self.tree

        def carrying(link: int) -> list[int]:
            return [k for found in tree.ancestors(link) for k in found.speeds]

        reach = [carrying(tree.link_of[node]) for node in self._node_of] + [[k] for k in self._scalar_speeds]
        pairs = {(i, j) for link in range(len(tree.links)) for i in carrying(link)[:3] for j in carrying(link)}
        rows: list[set[int]] = [set() for _ in range(n.rows)]
        for a, b in zip(n.a.tolist(), n.b.tolist(), strict=True):
            if a < self._speeds:
                pairs.update(itertools.product(reach[a], reach[b]))
            else:
                rows[a - self._speeds].update(reach[b])
        listed = sorted({(max(pair), min(pair)) for pair in pairs})
        listed += [(row, k) for row, speeds in enumerate(rows, self.velocities) for k in sorted(speeds)]
        coupled = [pair for speeds in rows if stiffen for pair in itertools.combinations(speeds, 2)]
        a, b = np.array(listed, np.int64).reshape(-1, 2).T
        every_row, size = np.arange(n.rows), self.velocities + n.rows
        values = self.layout.work.take(len(a))
        stiffened = every_row if stiffen else every_row[:0]
        entries = SaddleEntries(self.velocities, n.rows, a, b, values, every_row, stiffened)
        order = [*reversed(range(self.velocities)), *range(self.velocities, size)]
        edges = np.array(listed + coupled, np.int64).reshape(-1, 2)
        return entries, find_pattern(np.arange(size), np.ones(size, np.int64), edges, order)


def closing_hinges(tree: Tree, layout: Layout) -> list[str]:
    """The hinges in 3D that close loops. The state carries their running angles."""
    return [name for name in layout.state.angle_of if name not in tree.scalar]


def _defer(memory: Memory, place: Place, size: int, values: Callable[[], Vec]) -> None:
    """Most models never need a link's pose in the world, so it is left to be worked out when read."""
    once = cache(values)
    for k in range(size):
        memory[place.array][int(place.index) + k] = partial(lambda k: once()[k], k)
