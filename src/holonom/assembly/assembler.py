"""The start of a run: a pose that meets the joints, stated joint positions reached, and consistent velocities."""

import dataclasses
import itertools
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from holonom.assembly import conflicts
from holonom.equations.cartesian import Cartesian
from holonom.equations.layout import Layout
from holonom.equations.mechanism import GROUND_INDEX, Element, Mechanism
from holonom.equations.topology import Components, find_bridges
from holonom.equations.weights import Weights
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.model.names import listing
from holonom.system import poses
from holonom.system.manifold import CLOSED, Manifold

CONSTRAINING = ("joint", "equation", "rolling", "gear")
_LARGEST_STRIDE = 0.15  # in typical moves, so that Newton's method stays on the assembly branch
_MOST_STRIDES = 20_000


class Assembler:
    """`held` names the joints whose position or velocity may be stated. What it changes is said in `notes`."""

    def __init__(self, mechanism: Mechanism, weights: Weights, held: Collection[str], extra: list[Element]) -> None:
        self.mechanism, self.layout = mechanism, Layout(mechanism)
        equations = assembly_equations(mechanism, self.layout, weights, held, extra)
        self.manifold, self.numbering = Manifold(equations), equations.numbering
        last_rows = zip(self.numbering.links, self.numbering.row_start[1:].tolist(), strict=True)
        # The row along the joint's own coordinate, of each joint that has one.
        self.along = {e.name: end - 1 for e, end in last_rows if e.law == "joint" and {"held", "motion"} & {*e.variant}}
        self.driven = [e.name for e in mechanism.elements if e.law == "joint" and "motion" in e.variant]
        self.notes: list[str] = []

    def close(self, written: np.ndarray) -> np.ndarray:
        """The pose nearest to `written`, by Σ m |Δx|² + Δθᵀ I Δθ, that meets the joints."""
        manifold = self._holding({})
        y, closed = manifold.close(written)
        if y is written and closed:
            return y
        for seed in range(0 if closed else 3):
            # A pose with all links in line can be a saddle, from which no Newton step leads away.
            shake = np.random.default_rng(seed).uniform(-0.2, 0.2, len(manifold.unit)) * manifold.unit
            shaken, closed = manifold.close(manifold.moved(written, shake * self._bound))
            y = shaken if closed else y
            if closed:
                break
        if not closed:
            raise conflicts.open_loop(manifold, y)
        y = self._nearest(y, written)
        self.notes += conflicts.describe_move(manifold, poses.difference(self.layout, y, written))
        return y

    def place(self, written: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """The starting pose: assembled, and then moved to the stated joint positions."""
        manifold = self._holding({})
        if positions and len(self.limbs[1]) < len(self.numbering.links):
            manifold.factor(written)
            # A file may give a pose that closes only once its joints are at their stated positions.
            if (
                manifold.misfit(manifold.residual(written)) > CLOSED
                and (y := self._jump(written, positions)) is not None
            ):
                return y
        return self.reach(self.close(written), positions)

    def reach(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """Move joints to these positions, and driven ones to theirs. Joints in no loop stay unless named."""
        wanted, moves = self._moves(y, positions)
        if not any(moves.values()):
            return y
        clusters, bridges = self.limbs
        looped = wanted.keys() - {joint.name for joint in bridges}
        try:
            followed = self._follow(y, {name: value for name, value in wanted.items() if name in looped})
        except InputError:
            # More positions than freedoms can agree at their end without agreeing on the way.
            if len(looped) < 2 or (jumped := self._jump(y, positions)) is None:
                raise
            return jumped
        y = self._carry(y, followed, clusters, bridges, moves)
        # Carrying is exact, and Newton's method would only add the rounding of a large angle.
        y, closed = self._holding(wanted).close(y) if looped else (y, True)
        if not closed:
            raise conflicts.open_loop(self.manifold, y)
        return y

    def launch(self, y: np.ndarray, joints: Mapping[str, float], bodies: Mapping[str, list[float]]) -> np.ndarray:
        """Keep the stated velocities, and change the others by the least kinetic energy that meets the rows."""
        manifold, y = self.manifold, y.copy()
        speeds = y[self.layout.state.speeds]
        wanted, stated = np.zeros(len(manifold.mask)), np.zeros(len(manifold.mask), bool)
        manifold.mask[:] = 1
        for name in self.along.keys() - set(self.driven):
            row = self.along[name]
            manifold.mask[row], wanted[row], stated[row] = name in joints, joints.get(name, 0.0), True
        for link, (start, end) in zip(self.numbering.links, itertools.pairwise(self.numbering.row_start), strict=True):
            if link.law == "stated_velocity":
                wanted[start:end], stated[start:end] = bodies[link.name], True
        lacking = (wanted - manifold.row_values(y, True)) * manifold.mask
        if not lacking.any():
            return y
        manifold.factor(y)
        speeds += manifold.solve(lacking)
        left = (wanted - manifold.row_values(y, True)) * manifold.mask
        misfit = np.abs(left / manifold.scales).max() / np.abs(lacking / manifold.scales).max()
        if not misfit < 1e-9 and not np.abs(left / manifold.scales).max() < 1e-12 * manifold.size(speeds):
            self.notes.append(conflicts.velocity_conflict(manifold, stated, misfit))
            manifold.mask[stated] = 0
            manifold.factor(y)
            speeds += manifold.solve(-manifold.row_values(y, True))
        return y

    def limb_rates(self, y: np.ndarray) -> dict[str, float]:
        """The velocities of the joints that lie in no loop."""
        rates = self.manifold.row_values(y, velocity_level=True)
        return {joint.name: rates[self.along[joint.name]] for joint in self.limbs[1] if joint.name in self.along}

    @cached_property
    def _bound(self) -> np.ndarray:
        return np.repeat(self.manifold.equations.bound, np.diff(self.layout.velocity_start))

    def _moves(self, y: np.ndarray, positions: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
        """The value wanted of each row along a joint, and how far that is from y."""
        wanted, values = {**positions, **dict.fromkeys(self.driven, 0.0)}, self.manifold.row_values(y)
        return wanted, {name: float(value - values[self.along[name]]) for name, value in wanted.items()}

    def _carry(
        self, before: np.ndarray, now: np.ndarray, clusters: Components, joints: list[Element], moves: dict[str, float]
    ) -> np.ndarray:
        y, (old, new) = now.copy(), (poses.read_poses(self.layout, state) for state in (before, now))
        poses.write_poses(self.layout, poses.carry_limbs(old, new, clusters, joints, moves), y)
        for name in {joint.name for joint in joints} & self.layout.state.angle_of.keys():
            y[self.layout.state.angle_of[name]] = before[self.layout.state.angle_of[name]] + moves.get(name, 0.0)
        return y

    def _jump(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray | None:
        """The pose with the joints set as if no loop were closed, if the loops do close in it."""
        (wanted, moves), count = self._moves(y, positions), self.mechanism.node_count
        joints = [e for e in self.mechanism.elements if e.law == "joint" and e.variant[0] not in ("distance", "rope")]
        joined = Components(count)
        tree = [e for e in sorted(joints, key=lambda e: e.name not in wanted) if joined.join(*e.nodes)]
        y, manifold = self._carry(y, y, Components(count), tree, moves), self._holding(wanted)
        manifold.factor(y)
        if (misfit := np.abs(manifold.residual(y) / manifold.scales).max()) > conflicts.ROUNDED_DIGITS:
            return None
        held, closed = manifold.close(y)
        if not closed:
            held, closed = self._holding(dict.fromkeys(self.driven, 0.0)).close(y)
            self.notes += [
                f"The stated joint positions were changed by about {misfit:.0e} to close the loops."
            ] * closed
        return held if closed else None

    def _holding(self, positions: Mapping[str, float]) -> Manifold:
        manifold = self.manifold
        manifold.mask[:], manifold.targets[:] = self.numbering.holonomic, 0.0
        for name, row in self.along.items():
            manifold.mask[row], manifold.targets[row] = name in positions, positions.get(name, 0.0)
        return manifold

    def _nearest(self, y: np.ndarray, written: np.ndarray) -> np.ndarray:
        """Slide along the manifold for as long as that brings the pose nearer to the written one."""
        manifold, share = self.manifold, 1.0
        for _ in range(60):
            manifold.factor(y)
            away = poses.difference(self.layout, y, written)
            pull = manifold.momenta(away)
            slide = manifold.solve(0.0, -pull) * self._bound
            if share * manifold.size(slide) < 1e-12:
                break
            trial, closed = manifold.close(manifold.moved(y, slide * min(share, 0.3 / manifold.size(slide))))
            further = poses.difference(self.layout, trial, written)
            if closed and further @ manifold.momenta(further) <= away @ pull * (1 + 1e-12):
                y = trial
            else:
                share /= 4
        return y

    def _follow(self, y: np.ndarray, positions: Mapping[str, float]) -> np.ndarray:
        """Continuation along one assembly branch. A secant predictor carries it through singular poses."""
        manifold = self._holding(positions)
        end, way = manifold.targets.copy(), -manifold.residual(y)
        if not positions or not way.any():
            return y
        manifold.factor(y)
        heading, done, stride = manifold.solve(way), 0.0, 1.0
        for _ in range(_MOST_STRIDES):
            stride = min(stride, 1 - done, _LARGEST_STRIDE / max(manifold.size(heading), 1e-9))
            manifold.targets[:] = end - way * (1 - done - stride)
            guess = manifold.moved(y, heading * stride)
            trial, closed = manifold.close(guess, enough=1e-13, tries=12)
            correction = manifold.size(poses.difference(self.layout, trial, guess))
            if closed and correction < max(0.25 * stride * manifold.size(heading), 2e-3):
                heading = poses.difference(self.layout, trial, y) / stride
                y, done, stride = trial, done + stride, 2 * stride
                if done > 1 - 1e-14:
                    return y
            elif (stride := stride / 4) < 1e-9:
                break
        reached = manifold.row_values(y)
        places = {name: "" if name in self.driven else f" at {reached[self.along[name]]:.6g}" for name in positions}
        shown = [f"joints.{name}{place}" for name, place in places.items()]
        raise InputError(
            f"The stated joint positions can't be reached from the pose as written: the mechanism locks with "
            f"{listing(shown)}. State positions within its travel, and no more of them than it has degrees of freedom."
        )

    @cached_property
    def limbs(self) -> tuple[Components, list[Element]]:
        """The joints that lie in no loop, and the clusters of nodes that are left between them."""
        edges, owners = [], []
        for link, touched in zip(self.numbering.links, self.numbering.touched, strict=True):
            ends = link.nodes if link.law == "joint" else [GROUND_INDEX, *touched]
            if link.law == "gear":
                ends = sorted(
                    {node for name in link.variant for node in self.mechanism.by_path[f"joints.{name}"].nodes}
                )
            for pair in itertools.pairwise(() if link.law == "stated_velocity" else ends):
                edges.append(pair)
                owners.append(link)
        count = self.mechanism.node_count
        bridges = {edge for edge in find_bridges(count, edges) if owners[edge].law == "joint"}
        clusters = Components(count)
        for edge in set(range(len(edges))) - bridges:
            clusters.join(*edges[edge])
        return clusters, [owners[edge] for edge in sorted(bridges)]


def assembly_equations(
    mechanism: Mechanism, layout: Layout, weights: Weights, held: Collection[str], extra: list[Element]
) -> Cartesian:
    """The constraints alone, with a row along each `held` joint and the `extra` rows."""
    elements = [
        dataclasses.replace(e, variant=(*e.variant, "held")) if e.law == "joint" and e.name in held else e
        for e in mechanism.elements
        if e.law in CONSTRAINING
    ]
    own = [_with_some_mass(e, weights, layout) for e in mechanism.elements[: mechanism.node_count]]
    return Cartesian(mechanism, layout, weights, own, elements + extra)


def stated_velocities(mechanism: Mechanism) -> list[tuple[Element, list[Any]]]:
    """For each node that states a velocity, the element that has a row for each entry, and the entries."""
    found, model = [], mechanism.model
    for i, part in enumerate([*model.particles.values(), *model.bodies.values()]):
        stated = {key: getattr(part, key, None) for key in ("velocity", "angular_velocity")}
        if keys := tuple(key for key, value in stated.items() if value is not None):
            node, values = mechanism.nodes[i], (mechanism.value(stated[key]) for key in keys)
            element = Element(
                node.name, mechanism.elements[i].table, "stated_velocity", (i,), {"arm": node.arm(alg.ZERO)}, keys
            )
            found.append((element, [x for value in values for x in (value if isinstance(value, tuple) else (value,))]))
    return found


def _with_some_mass(element: Element, weights: Weights, layout: Layout) -> Element:
    """A least move needs a definite mass matrix. Whether the true one will do is checked once the pose is known."""
    node = element.nodes[0]
    if not weights.deficient[node]:
        return element
    mass, turning = 1e-7 / weights.mobility[[layout.velocity_start[node], layout.velocity_start[node + 1] - 1]]
    inertia = alg.add_matrices(
        element.data["inertia"], alg.diagonal((float(turning + 2 * weights.negative[node]),) * 3)
    )
    mass = mass if alg.is_zero(element.data["mass"]) else element.data["mass"]
    return dataclasses.replace(element, data={**element.data, "mass": mass, "inertia": inertia})


def assemble(
    equations: Cartesian, positions: dict[str, float], rates: dict[str, float]
) -> tuple[np.ndarray, list[str]]:
    """The starting state of a model, and what the user should be told about it."""
    mechanism, weights = equations.mechanism, equations.weights
    if mechanism.model._start is not None:
        return _adopt(equations, mechanism.model._start)
    layout, extra, bodies = equations.layout, [], {}
    y = poses.written_state(mechanism, layout)
    for element, values in stated_velocities(mechanism):
        (i,), size = element.nodes, layout.dimensions
        if equations.bound[i] or any(mechanism.nodes[i].center):
            extra.append(element)
            bodies[element.name] = values
            continue
        speeds = y[layout.positions + layout.velocity_start[i] : layout.positions + layout.velocity_start[i + 1]]
        if "velocity" in element.variant:
            speeds[:size] = values[:size]
        if "angular_velocity" in element.variant:
            speeds[size:] = (
                values[-1] if mechanism.flat else alg.unapply(mechanism.nodes[i].rotation, tuple(values[-3:]))
            )
    if not equations.rows and not extra:
        return y, []
    assembler = Assembler(mechanism, weights, positions.keys() | rates.keys(), extra)
    return assembler.launch(assembler.place(y, positions), rates, bodies), assembler.notes


def _adopt(equations: Cartesian, start: tuple[list[str], np.ndarray]) -> tuple[np.ndarray, list[str]]:
    """A state that was found for this model, or for one much like it."""
    mechanism, (names, y) = equations.mechanism, start
    if names != [node.name for node in mechanism.nodes] or len(y) != equations.size:
        raise InputError("start: this pose belongs to a model with other bodies or hinges. Find one for this model.")
    if not equations.rows:
        return y.copy(), []
    assembler = Assembler(mechanism, equations.weights, (), [])
    return assembler.launch(assembler.reach(assembler.close(y), {}), {}, {}), assembler.notes
