"""The arrays q and v that users see, and how they are read from and written to the state of either set of coordinates.

Free bodies come first, each with the pose of its origin and its velocities in world axes. The joints of the spanning
tree follow in the model's order. A joint that closes a loop has no entries.
"""

import functools
import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.program import Place, Reader, Stage, Store, column, entries, evaluate
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations.kinematics import Motion
from holonom.equations.links import Link
from holonom.equations.outputs import Columns
from holonom.equations.tree import Tree
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.names import listing
from holonom.simulation.joint_freedoms import freedoms_between
from holonom.system.flow import project_state, rechoose_rows
from holonom.system.joint_system import JointSystem
from holonom.system.system import System

UNIT_LENGTH = 1e-4  # how far a quaternion's length may be from 1: five digits will do
_CLOSED = 1e-4  # a gap that is taken for rounded digits, over a typical part's size or speed
_EXACT = 1e-13  # and one that is not worth closing
_QUATERNION = ("qw", "qx", "qy", "qz")


class _Owner(NamedTuple):
    """A free body or particle, or a joint of the tree, with its entries of q and v."""

    name: str
    links: list[Link]
    is_free: bool
    q: range
    v: range

    @property
    def has_columns(self) -> bool:
        return self.is_free or self.links[0].joint is not None


class StateArrays:
    """A row of `width` entries holds q and then v."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.tree = tree = Tree(system.assembled.mechanism)
        self.q_names: list[str] = []
        self.v_names: list[str] = []
        self.width = tree.positions + tree.velocities
        self._owners: list[_Owner] = []
        links_of = {node: list(links) for node, links in itertools.groupby(tree.links, lambda link: link.node)}
        for node in sorted(links_of.keys() - tree.carried.values()):
            self._add(tree.mechanism.nodes[node].name, links_of[node], is_free=True)
        for name in system.model.joints:
            if tree.carried.get(name) in links_of:
                self._add(name, links_of[tree.carried[name]], is_free=False)
        self.free_entries = {
            name
            for owner in self._owners
            if owner.is_free
            for name in (*self.q_names[owner.q.start : owner.q.stop], *self.v_names[owner.v.start : owner.v.stop])
        }
        self._balls = [owner for owner in self._owners if owner.links[-1].kind == "ball"]
        self._quaternions = np.array([owner.q[-4:] for owner in self._balls], int).reshape(-1, 4)

    def _add(self, name: str, links: list[Link], is_free: bool) -> None:
        positions, speeds = _suffixes(links, is_free, self.system.model.dimensions)
        q = range(len(self.q_names), len(self.q_names) + len(positions))
        v = range(len(self.v_names), len(self.v_names) + len(speeds))
        self._owners.append(_Owner(name, links, is_free, q, v))
        self.q_names += [f"{name}.{suffix}" for suffix in positions]
        self.v_names += [f"{name}.{suffix}" for suffix in speeds]

    def reading(self, columns: Sequence[str | None] = ()) -> Function:
        """The function that writes q, v, these columns of positions and velocities, and one spare entry."""
        return self.system.kept(("arrays", *columns), lambda: self.system.compile(self.reading_stages(columns)))

    def read(self, t: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row = np.empty(self.width + 1)
        self.reading()(t, y, row)
        return row[: len(self.q_names)], row[len(self.q_names) : -1]

    def reading_stages(self, columns: Sequence[str | None]) -> list[Stage]:
        every_name = [*self.q_names, *self.v_names]
        names: list[str | None] = [None] * self.width
        stages: list[Stage] = []
        for owner in self._owners:
            places = [*owner.q, *(len(self.q_names) + k for k in owner.v)]
            if owner.has_columns:
                for place in places:
                    names[place] = every_name[place]
                continue
            reader = Reader(1)
            values = self._freedoms(owner.links, reader)
            stages += reader.block([Store(x, Place("out", place)) for x, place in zip(values, places, strict=True)])
        return Columns(self.system.equations, [*names, *columns], spare=self.width + len(columns)).stages() + stages

    def _freedoms(self, links: list[Link], reader: Reader) -> Vec:
        """The positions and then the speeds of a joint that has no columns for them."""
        if not isinstance(self.system, JointSystem):
            return freedoms_between(self.tree, self.system.equations.layout, links, reader)
        places = [k for link in links for k in link.positions]
        places += [self.tree.positions + k for link in links for k in link.speeds]
        return tuple(reader.read(Place("y", k)) for k in places)

    def checked(self, name: str, given: object, runs: int | None = None) -> np.ndarray:
        """What the user gave as "q" or "v", with a row for each of the `runs` or one for all."""
        names = self.q_names if name == "q" else self.v_names
        values = as_numbers(name, given)
        if values.shape != (len(names),) and values.shape != (runs, len(names)):
            each = "" if runs is None else f", or ({runs}, {len(names)}) with a row for each run"
            raise InputError(
                f"{name}: has the shape {values.shape}, but must have ({len(names)},){each}. "
                f"Its entries are: {listing(names, 12)}."
            )
        require_finite(name, values, names)
        if name == "q":
            self.require_unit_quaternions(values)
        return np.atleast_2d(values)

    def require_unit_quaternions(self, q: np.ndarray) -> None:
        lengths = np.linalg.norm(q[..., self._quaternions], axis=-1)
        if (wrong := np.abs(lengths - 1) > UNIT_LENGTH).any():
            *run, ball = np.argwhere(wrong)[0]
            first = self._quaternions[ball, 0]
            raise InputError(
                f"q[{''.join(f'{k}, ' for k in run)}{first}:{first + 4}]: the quaternion of "
                f"{self._balls[ball].name} has the length {lengths[wrong][0]:.6g}. Give one of length 1, as "
                "qw qx qy qz."
            )

    def quaternion_error(self, q: Symbol) -> Scalar:
        """How far the worst quaternion's length is from 1, in symbols."""
        errors = (ca.fabs(ca.norm_2(q[places]) - 1) for places in self._quaternions.tolist())
        return functools.reduce(ca.fmax, errors, 0.0)

    def own_state(self, row: Symbol) -> Symbol:
        """The entries of the state that a row decides, in symbols."""
        return self._writing[1](row)

    def states(self, q: np.ndarray, v: np.ndarray, like: np.ndarray) -> np.ndarray:
        """A state for each row of q and v, which takes what they don't decide from the state `like`."""
        places, function = self._writing
        rows = np.empty((max(len(q), len(v)), self.width))
        rows[:, : q.shape[1]] = q
        rows[:, q.shape[1] :] = v
        states = np.tile(like, (len(rows), 1))
        states[:, places] = evaluate(function, rows)
        if self.system.extras.spring_forces:
            states[:] = [self.system.from_cartesian(self.system.to_cartesian(y)) for y in states]
        return states

    @cached_property
    def _writing(self) -> tuple[list[int], ca.Function]:
        """The places in the state that a row decides, and their values as a function of it."""
        tree, row = self.tree, ca.SX.sym("row", self.width)
        given = entries(row)
        q: list[Scalar] = [0.0] * tree.positions
        v: list[Scalar] = [0.0] * tree.velocities
        for owner in self._owners:
            positions = tuple(given[k] for k in owner.q)
            speeds = tuple(given[tree.positions + k] for k in owner.v)
            if owner.links[-1].kind == "ball":
                positions = positions[:-4] + alg.unit(positions[-4:])
            if owner.is_free:
                positions, speeds = self._of_free_links(owner.links[0].node, positions, speeds)
            q[owner.links[0].q : owner.links[-1].positions.stop] = positions
            v[owner.links[0].v : owner.links[-1].speeds.stop] = speeds
        values = dict(enumerate(q + v)) if isinstance(self.system, JointSystem) else self._in_cartesian(q, v)
        return list(values), ca.Function("state", [row], [column(list(values.values()))])

    def _of_free_links(self, index: int, pose: Vec, twist: Vec) -> tuple[Vec, Vec]:
        """In the tree a free body slides with its centre of mass, and turns from its pose as written."""
        node, size = self.tree.mechanism.nodes[index], self.system.model.dimensions
        if node.kind != "body":
            return pose, twist
        attitude = pose[3:] if size == 3 else alg.turn(alg.IDENTITY[2], pose[2])
        spin = (*alg.ZERO, *twist[size:])[-3:]
        lever = alg.apply(alg.rotation_of(attitude), node.center)
        center = alg.add(alg.pad(pose[:size]), lever)[:size]
        velocity = alg.add_cross(alg.pad(twist[:size]), spin, lever)[:size]
        if size == 2:
            return (*center, pose[2] - node.angle), (*velocity, twist[2])
        turn = alg.compose(attitude, alg.conjugate(node.quaternion))
        return center + turn, velocity + alg.unapply(alg.rotation_of(turn), spin)

    def _in_cartesian(self, q: list[Scalar], v: list[Scalar]) -> dict[int, Scalar]:
        layout, motion = self.system.equations.layout, Motion(self.tree, q, v)
        poses = [motion.center(i) + (motion.attitude(i) if turns else ()) for i, turns in enumerate(layout.is_body)]
        values = dict(enumerate(itertools.chain(*poses, *map(motion.twist, range(len(poses))))))
        hinges = layout.state.angle_of.items()
        return values | {place: q[self.tree.scalar[name].q] for name, place in hinges if name in self.tree.scalar}

    @cached_property
    def _ties(self) -> list[str]:
        """The parts that tie the entries of q and v to each other or to the time."""
        elements = self.system.assembled.cartesian.numbering.elements
        loose = (e for e in elements if not e.is_joint or e.name not in self.tree.joints or "motion" in e.variant)
        return [element.path for element in loose]

    @property
    def has_ties(self) -> bool:
        return self.system.assembled.freedoms < self.tree.velocities or self.system.assembled.redundancy.count > 0

    def close(self, t: float, y: np.ndarray, q_name: str, v_name: str | None) -> None:
        """Refuse a state that breaks a loop, and close what rounding has left. Speeds with no name are just fitted."""
        system = self.system
        drift, measure = np.zeros(3), system.kept("drift", self._drift)
        measure(t, y, drift)
        size = min(system.length, 1.0)
        speed = size * max(system.assembled.pace, np.abs(y[system.equations.state.speeds]).max(initial=0.0))
        ties = listing(self._ties)
        if drift[0] > _CLOSED * size:
            raise InputError(
                f"{q_name}: misses a loop or a constraint by {drift[0]:.3g}. Give positions that meet {ties}. "
                'Setting one joint of a Simulator, as in sim["crank.position"] = 1, finds the others in sim.q.'
            )
        if v_name and drift[1] > _CLOSED * speed:
            raise InputError(f"{v_name}: opens a loop or a constraint at {drift[1]:.3g} a second. Meet {ties}.")
        flow = system.flow("projection")
        if drift[0] > _EXACT * size or drift[1] > _EXACT * speed:
            rechoose_rows(flow, t, y)
            project_state(flow, t, y)
        elif flow.normalizes:
            flow.normalize(t, y, y)  # for the running angles of the hinges that close loops

    def _drift(self) -> Function:
        return self.system.compile(Columns(self.system.equations, ["drift.position", "drift.velocity"], 2).stages())


def state_arrays(system: System) -> StateArrays:
    return system.kept("state arrays", lambda: StateArrays(system))


def _suffixes(links: list[Link], is_free: bool, dimensions: int) -> tuple[list[str], list[str]]:
    """Those of the names in q and in v."""
    if links[0].joint is not None:
        return ["position"], ["velocity"]
    count = dimensions if is_free else 0
    positions, speeds = list("xyz"[:count]), ["vx", "vy", "vz"][:count]
    others = links[count:]
    for number, link in enumerate(others, 1):
        if link.kind == "ball":
            positions += _QUATERNION
            speeds += ["wx", "wy", "wz"]
        elif dimensions == 2 and link.kind == "turn" and len(others) == 1:
            positions.append("angle")
            speeds.append("wz")
        else:
            positions.append(f"position{number}")
            speeds.append(f"velocity{number}")
    return positions, speeds


def as_numbers(name: str, given: object) -> np.ndarray:
    try:
        return np.asarray(given).astype(float, "C", casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name}: must be an array of real numbers, not {str(given)[:60]!r}.") from None


def require_finite(name: str, values: np.ndarray, names: Sequence[str]) -> None:
    """`names` are those of the last axis."""
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise InputError(f"{name}{list(index)}: {names[index[-1]]} is {values[index]}. Give finite numbers.")
