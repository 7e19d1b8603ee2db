"""The start of one run: a pose that meets the joints, stated joint positions reached, and consistent velocities.

The stages are those of `stages.py`. What is added here is what to try when one fails, and what to tell the user.
"""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from holonom.assembly import conflicts
from holonom.assembly.conditioning import may_be_ill_conditioned, sharpened
from holonom.assembly.newton import CLOSED, misfit
from holonom.assembly.plays import Plays
from holonom.assembly.rows import STATED_VELOCITY, assembly_equations, rows_by_element, stated_velocities
from holonom.assembly.sparse import SparseConstraints, SparseRates, close_pose
from holonom.assembly.stages import follow_branch, least_energy_change, slide_to_nearest
from holonom.assembly.welds import disturbed_beams, welds_at
from holonom.equations.cartesian import Cartesian
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components, find_bridges
from holonom.equations.weights import Weights
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.names import listing
from holonom.parts.element import GROUND_INDEX, Element
from holonom.system import poses
from holonom.system.manifold import Manifold

_SHAKES = 3


class Limbs(NamedTuple):
    clusters: Components  # the sets of nodes that loops tie together
    bridges: list[Element]  # the joints between those, which lie in no loop


class Assembler:
    """`held` names the joints whose position or velocity may be stated. What it changes is said in `notes`."""

    def __init__(self, mechanism: Mechanism, weights: Weights, held: Collection[str], extra: list[Element]) -> None:
        self.mechanism, self._weights, self._held, self._extra = mechanism, weights, held, extra
        self.layout = Layout(mechanism)
        equations = assembly_equations(mechanism, self.layout, weights, held, extra)
        self.manifold = Manifold(equations)
        self.numbering = equations.numbering
        self.driven = [e.name for e in mechanism.elements if e.is_joint and "motion" in e.variant]
        # The row along the joint's own coordinate, of each joint that is held or driven.
        self.row_along = {
            element.name: rows[-1]
            for element, rows in rows_by_element(self.numbering)
            if element.is_joint and ("held" in element.variant or "motion" in element.variant)
        }
        self.notes: list[str] = []

    def with_elements(self, more: list[Element]) -> "Assembler":
        """A twin that also meets the rows of these."""
        twin = Assembler(self.mechanism, self._weights, self._held, self._extra + more)
        twin.manifold.t = self.manifold.t
        return twin

    def with_rigid_beams(self, y: np.ndarray) -> "Assembler":
        """A twin in which each beam keeps the shape that it has in this state."""
        return self.with_elements(welds_at(self.mechanism, self.layout, y))

    @cached_property
    def plays(self) -> Plays:
        return Plays(self)

    def close(self, written: np.ndarray) -> np.ndarray:
        """The pose nearest to `written`, by Σ m |Δx|² + Δθᵀ I Δθ, that meets the joints."""
        manifold = self.manifold
        self._hold({})
        y, closed = close_pose(manifold, written)
        if closed and np.array_equal(y, written):
            return y
        if not closed:
            shaken = self._close_shaken(written)
            if shaken is None:
                raise conflicts.open_loop(manifold, y)
            y = shaken

        def distance(_runs: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            displacement = poses.difference(self.layout, states[0], written)
            gradient = manifold.momenta(displacement)
            return np.array([displacement @ gradient]), gradient[None]

        (y,), _ = slide_to_nearest(SparseConstraints(manifold), y[None], distance)
        self.notes += conflicts.describe_move(manifold, poses.difference(self.layout, y, written))
        return y

    def place(self, written: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """The starting pose: assembled, and then moved to the stated joint positions."""
        if positions and len(self.limbs.bridges) < len(self.numbering.elements):
            # A file may give a pose that closes only once its joints are at their stated positions.
            is_open = misfit(self._scaled_residual(written, {})[None])[0] > CLOSED
            if is_open and (y := self._jump(written, positions)) is not None:
                return y
        return self.reach(self.close(written), positions)

    def reach(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """Move joints to these positions, and driven ones to theirs. Joints in no loop stay unless named."""
        wanted, moves = self._moves(y, positions)
        if not any(moves.values()):
            return y
        bridges = {joint.name for joint in self.limbs.bridges}
        in_loops = {name: value for name, value in wanted.items() if name not in bridges}
        if not in_loops:
            # Carrying is exact, and Newton's method would only add the rounding of a large angle.
            return self._carry(y, y, self.limbs, moves)
        (followed,), (arrived,) = follow_branch(SparseConstraints(self.manifold), y[None], self._hold(in_loops))
        if not arrived:
            # More positions than freedoms can agree at their end without agreeing on the way.
            jumped = self._jump(y, positions) if len(in_loops) > 1 else None
            if jumped is None:
                raise self._locked(followed, in_loops)
            return jumped
        targets = self._hold(wanted)
        y, closed = close_pose(self.manifold, self._carry(y, followed, self.limbs, moves), targets)
        if not closed:
            raise conflicts.open_loop(self.manifold, y, targets)
        return y

    def move(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """As `reach`, and taking along what is coupled with free play."""
        return self.plays.keeping(lambda own: own.reach(y if own is self else own.close(y), positions), y)

    def launch(self, y: np.ndarray, joints: Mapping[str, float], bodies: Mapping[str, list[float]]) -> np.ndarray:
        """Keep the stated velocities, and change the others by the least kinetic energy that meets the rows."""
        manifold = self.manifold
        targets = np.zeros(self.numbering.rows)
        is_stated = np.zeros(self.numbering.rows, bool)
        manifold.mask[:] = 1
        for name in self.row_along.keys() - set(self.driven):
            row = self.row_along[name]
            manifold.mask[row] = name in joints
            targets[row] = joints.get(name, 0.0)
            is_stated[row] = True
        for element, rows in rows_by_element(self.numbering):
            if element.law == STATED_VELOCITY:
                targets[rows] = bodies[element.name]
                is_stated[rows] = True

        y, lacked, left = self._change_speeds(y, targets)
        if left <= 1e-9 * lacked or left < 1e-12 * manifold.size(y[self.layout.state.speeds]):
            return y
        self.notes.append(conflicts.velocity_conflict(manifold, is_stated, left / lacked))
        manifold.mask[is_stated] = 0
        return self._change_speeds(y, 0.0)[0]

    def _change_speeds(self, y: np.ndarray, targets: np.ndarray | float) -> tuple[np.ndarray, float, float]:
        """The new state, and the largest residual before and after, as in `Launch`."""
        manifold, rates = self.manifold, SparseRates(self.manifold)
        (changed,), (lacked,), (left,) = least_energy_change(rates, y[None], targets)
        if left > 1e-13 * lacked and may_be_ill_conditioned(manifold.equations):
            # What is left may be no conflict, but soft modes that the regularisation hides.
            with sharpened(manifold, y):
                (sharp,) = least_energy_change(rates, y[None], targets).y
            sharp_left = np.abs((targets - manifold.row_rates(sharp)) * manifold.mask / manifold.scales).max()
            if sharp_left < min(left, 1e-9 * lacked):
                return sharp, lacked, sharp_left
        return changed, lacked, left

    def limb_rates(self, y: np.ndarray) -> dict[str, float]:
        """The velocities of the joints that lie in no loop."""
        rates = self.manifold.row_rates(y)
        names = [joint.name for joint in self.limbs.bridges if joint.name in self.row_along]
        return {name: rates[self.row_along[name]] for name in names}

    @cached_property
    def limbs(self) -> Limbs:
        edges: list[tuple[int, int]] = []
        owners: list[Element] = []
        for element, touched in zip(self.numbering.elements, self.numbering.touched, strict=True):
            for pair in itertools.pairwise(self._tied_nodes(element, touched)):
                edges.append(pair)
                owners.append(element)
        count = self.mechanism.node_count
        bridges = {edge for edge in find_bridges(count, edges) if self._can_carry(owners[edge])}
        clusters = Components(count)
        for edge in set(range(len(edges))) - bridges:
            clusters.join(*edges[edge])
        return Limbs(clusters, [owners[edge] for edge in sorted(bridges)])

    def _can_carry(self, element: Element) -> bool:
        """Whether a limb can be moved about it in closed form. Any other joint is moved as those in loops are."""
        if not element.is_joint:
            return False
        return not element.joint.has_position or poses.own_freedom(self.mechanism, element) is not None

    def _tied_nodes(self, element: Element, touched: Sequence[int]) -> Sequence[int]:
        """The nodes whose poses an element ties to each other."""
        if element.is_joint:
            return element.nodes
        if element.law == STATED_VELOCITY:
            return ()
        if element.couples:
            return sorted({node for name in element.couples for node in self.mechanism.by_path[f"joints.{name}"].nodes})
        return [GROUND_INDEX, *touched]

    def _hold(self, positions: Mapping[str, float]) -> np.ndarray:
        """Switch on the holonomic rows, and those along these joints alone. Returns the targets of all rows."""
        targets = np.zeros(self.numbering.rows)
        self.manifold.mask[:] = self.numbering.holonomic
        for name, row in self.row_along.items():
            self.manifold.mask[row] = name in positions
            targets[row] = positions.get(name, 0.0)
        return targets

    def _scaled_residual(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """In typical moves, with these joints held."""
        targets = self._hold(positions)
        self.manifold.factor(y)
        return self.manifold.residual(y, targets) / self.manifold.scales

    def _close_shaken(self, written: np.ndarray) -> np.ndarray | None:
        """A pose with all links in line can be a saddle, from which no Newton step leads away."""
        manifold = self.manifold
        for seed in range(_SHAKES):
            shake = np.random.default_rng(seed).uniform(-0.2, 0.2, len(manifold.unit)) * manifold.unit
            y, closed = close_pose(manifold, manifold.moved(written, shake * manifold.is_bound))
            if closed:
                return y
        return None

    def _moves(self, y: np.ndarray, positions: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
        """The value wanted of each row along a joint, and how far that is from y."""
        wanted = {**positions, **dict.fromkeys(self.driven, 0.0)}
        values = self.manifold.row_values(y)
        return wanted, {name: float(value - values[self.row_along[name]]) for name, value in wanted.items()}

    def _carry(self, before: np.ndarray, now: np.ndarray, limbs: Limbs, moves: Mapping[str, float]) -> np.ndarray:
        """The state in which each bridge is as it was `before` plus its move, and each cluster as it is `now`."""
        old, new = poses.read_poses(self.layout, before), poses.read_poses(self.layout, now)
        y = now.copy()
        carried = poses.carry_limbs(self.mechanism, old, new, limbs.clusters, limbs.bridges, moves)
        poses.write_poses(self.layout, carried, y)
        angle_of = self.layout.state.angle_of
        for name in {joint.name for joint in limbs.bridges} & angle_of.keys():
            y[angle_of[name]] = before[angle_of[name]] + moves.get(name, 0.0)
        return y

    def _jump(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray | None:
        """The pose with the joints set as if no loop were closed, if the loops do close in it."""
        wanted, moves = self._moves(y, positions)
        count = self.mechanism.node_count
        joints = [e for e in self.mechanism.elements if self._can_carry(e) and not e.joint.ends_apart]
        joints.sort(key=lambda joint: joint.name not in wanted)
        joined = Components(count)
        tree = [joint for joint in joints if joined.join(*joint.nodes)]
        y = self._carry(y, y, Limbs(Components(count), tree), moves)
        gap = np.abs(self._scaled_residual(y, wanted)).max()
        if gap > conflicts.ROUNDED_DIGITS:
            return None
        as_stated, closed = close_pose(self.manifold, y, self._hold(wanted))
        if closed:
            return as_stated
        adjusted, closed = close_pose(self.manifold, y, self._hold(dict.fromkeys(self.driven, 0.0)))
        if not closed:
            return None
        self.notes.append(f"The stated joint positions were changed by about {gap:.0e} to close the loops.")
        return adjusted

    def _locked(self, y: np.ndarray, joints: Collection[str]) -> InputError:
        reached = self.manifold.row_values(y)
        shown = [
            f"joints.{name}" if name in self.driven else f"joints.{name} at {reached[self.row_along[name]]:.6g}"
            for name in joints
        ]
        return InputError(
            f"The stated joint positions can't be reached from the pose as written: the mechanism locks with "
            f"{listing(shown)}. State positions within its travel, and no more of them than it has degrees of freedom."
        )


def assemble(
    equations: Cartesian, positions: dict[str, float], rates: dict[str, float]
) -> tuple[np.ndarray, list[str]]:
    """The starting state of a model, and what the user should be told about it."""
    mechanism = equations.mechanism
    if mechanism.model._start is not None:
        return _adopt(equations, mechanism.model._start)
    y = poses.written_state(mechanism, equations.layout)
    extra, bodies = [], {}
    for element, values in stated_velocities(mechanism):
        (node,) = element.nodes
        if equations.bound[node] or any(mechanism.nodes[node].center):
            extra.append(element)
            bodies[element.name] = values
        else:
            _set_free_speeds(equations, element, values, y)
    if not equations.rows and not extra:
        return y, []
    assembler = Assembler(mechanism, equations.weights, positions.keys() | rates.keys(), extra)
    return _start(assembler, y, lambda own: own.place(y, positions), rates, bodies)


def _start(
    assembler: Assembler,
    y: np.ndarray,
    place: Callable[[Assembler], np.ndarray],
    rates: Mapping[str, float],
    bodies: Mapping[str, list[float]],
) -> tuple[np.ndarray, list[str]]:
    """Place and launch. A beam that this disturbs moves as a rigid body if the joints let it."""
    mechanism, placed = assembler.mechanism, assembler.plays.keeping(place)
    start = assembler.launch(placed, rates, bodies)
    if not mechanism.meshes or not disturbed_beams(mechanism, assembler.layout, y, start):
        return start, assembler.notes
    rigid = assembler.with_rigid_beams(y)
    try:
        placed = rigid.plays.keeping(place)
    except InputError:
        strained = listing(disturbed_beams(mechanism, assembler.layout, y, placed))
        note = f"The start strains {strained} next to the joints. To start it at rest, use the pose from equilibrium."
        return start, [*assembler.notes, note]
    notes = list(rigid.notes)
    start = rigid.launch(placed, rates, bodies)
    if rigid.notes == notes:
        return start, notes
    assembler.notes = notes  # the velocities can't be those of rigid beams
    return assembler.launch(placed, rates, bodies), assembler.notes


def _set_free_speeds(equations: Cartesian, stated: Element, values: Sequence[float], y: np.ndarray) -> None:
    """A free node whose origin is its centre of mass takes the velocities that it states as they are."""
    (node,) = stated.nodes
    mechanism, layout = equations.mechanism, equations.layout
    speeds = y[layout.state.speeds][layout.velocity_start[node] : layout.velocity_start[node + 1]]
    size = layout.dimensions
    if "velocity" in stated.variant:
        speeds[:size] = values[:size]
    if "angular_velocity" in stated.variant and mechanism.flat:
        speeds[size:] = values[-1]
    elif "angular_velocity" in stated.variant:
        speeds[size:] = alg.unapply(mechanism.nodes[node].rotation, tuple(values[-3:]))


def _adopt(equations: Cartesian, start: tuple[list[str], np.ndarray, str]) -> tuple[np.ndarray, list[str]]:
    """A state that was found for this model, or for one much like it."""
    mechanism = equations.mechanism
    names, y, keyword = start
    if names != [node.name for node in mechanism.nodes] or len(y) != equations.size:
        raise InputError(
            f"{keyword}: this pose belongs to a model with other bodies or hinges. Find one for this model."
        )
    if not equations.rows:
        return y.copy(), []
    assembler = Assembler(mechanism, equations.weights, (), [])
    return _start(assembler, y, lambda own: own.reach(own.close(y), {}), {}, {})
