"""Makes the kernels of a model's compliant contact, with a scene of their own."""

import itertools
from functools import cached_property

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.lowering import Compiled
from holonom.codegen.structs import Function
from holonom.collision.left_out import leave_out_overlaps
from holonom.contact.beam_owners import owners_named
from holonom.contact.compliant_law import LAW_SIZE, NOT_WATCHING, Compliant, Patches, compliant_forces, compliant_slopes
from holonom.contact.forces import make_forces
from holonom.contact.gaps import gap_stages, search_for_points
from holonom.contact.nodes import NO_SPEED, make_nodes
from holonom.contact.pair_rules import owner_pairs
from holonom.contact.response import Places, Response
from holonom.contact.scene import SceneBuilder
from holonom.contact.scene_pairs import left_out_notes
from holonom.equations.compliance import FIRST_FORCE
from holonom.model.compliance import default_law, has_compliance, is_all_compliant, listed_laws
from holonom.system.assembled import AssembledModel

_MOST_COUPLED = 20  # moving nodes. Among more, only the listed pairs have slopes by each other's motion
_NO_ARRAY = np.zeros(0)


def compliance_of(assembled: AssembledModel) -> "CompliantContact | None":
    return CompliantContact(assembled) if has_compliance(assembled.model) else None


def pressed_together(assembled: AssembledModel, y: np.ndarray) -> list[str]:
    """The parts that overlap in compliant contact in a Cartesian state."""
    if (contact := compliance_of(assembled)) is None:
        return []
    contact.at(y)
    scene = contact.forces.search.scene
    shapes = np.column_stack([scene.points.first, scene.points.second])[: scene.points.count]
    return list(dict.fromkeys(contact.shapes.names[owner] for owner in scene.owner[shapes.ravel()]))


class CompliantContact:
    """The `Compliance` of a model. It holds scratch memory, so it serves one run at a time."""

    def __init__(self, assembled: AssembledModel) -> None:
        mechanism = assembled.mechanism
        model, equations = assembled.model, assembled.cartesian
        listed = listed_laws(model)
        own = {owner for owners in listed for name in owners for owner in owners_named(mechanism, name)}
        self.shapes = SceneBuilder(mechanism, () if is_all_compliant(model) else tuple(own))
        scene = self.shapes.build(compliant=True)
        fixed = self.shapes.fixed_nodes()
        nodes = make_nodes(equations, mechanism, fixed, self.shapes.node_radii(), in_joint_coordinates=False)
        search = search_for_points(nodes, scene)
        places = Places(speeds=equations.state.speeds.start, speed_count=equations.velocities)
        self.forces = c = Compliant(code=compiled(compliant_forces), search=search)
        c.response = Response(nodes=nodes, places=places)
        c.columns = make_forces(equations, self.shapes.names)
        c.columns.inputs = _NO_ARRAY
        pieces = [0] * scene.planes + [collider.geometry.piece or 0 for collider in self.shapes.colliders]
        c.whole = np.arange(scene.shapes) - np.array(pieces, int)
        c.patches = Patches(**{name: np.zeros(scene.points.capacity) for name in Patches.fields if name != "count"})
        c.known, c.known_key = NOT_WATCHING, np.zeros(2 * scene.points.capacity)
        self.size = FIRST_FORCE + equations.velocities + c.columns.size  # of what `forces` writes

        by_pair = {pair: law for owners, law in listed.items() for pair in owner_pairs(mechanism, list(owners))}
        laws = dict(sorted(by_pair.items()))
        c.listed, c.listed_key = len(laws), np.array([a * len(self.shapes.names) + b for a, b in laws])
        written = [*laws.values(), default_law(model)]
        c.laws = np.array([[mechanism.number(value or 0.0) for value in law] for law in written]).reshape(-1, LAW_SIZE)

        shaped = sorted({collider.node for collider in self.shapes.colliders})
        speeds = nodes.speed_index[shaped]
        self.speeds = speeds[speeds != NO_SPEED].astype(np.int64)
        moving = [node for node in shaped if not fixed[node]]
        coupled = [pair for pair in laws if set(pair) <= set(moving)]
        if is_all_compliant(model) and len(moving) <= _MOST_COUPLED:
            coupled = list(itertools.combinations(moving, 2))
        blocks = {(node, node) for node in moving} | {ends for pair in coupled for ends in (pair, pair[::-1])}
        self.blocks = np.array(sorted(blocks), np.int64).reshape(-1, 2)
        c.blocks, c.block_key = len(blocks), self.blocks @ [nodes.count, 1]

        self.start_at(assembled.start)
        self.notes = self.shapes.notes + self.left_out_notes()
        self.warnings = self.shapes.warnings
        self.thinnest = min(self.shapes.thinnest_pair, mechanism.length)  # how far shapes may move unseen, in m

    @cached_property
    def slopes(self) -> Function:
        shared = {name: getattr(self.forces, name) for name in Compliant.fields}
        return Compliant(**shared | {"code": compiled(compliant_slopes)})

    @cached_property
    def gaps(self) -> Function:
        return Compiled(gap_stages(self.forces.response, self.shapes, 0)).bind(_NO_ARRAY, _NO_ARRAY)

    def start_at(self, y: np.ndarray) -> None:
        """Leave out the shapes of one robot that overlap in this Cartesian state, and no others."""
        if self.forces.search.scene.left_out.find:
            self.at(y)
            self.start_at_frames(self.forces.search.frames)

    @property
    def start_frames(self) -> np.ndarray:
        """The nodes' frames that decided what is left out. Without a robot there are none."""
        left_out = self.forces.search.scene.left_out
        return left_out.frames.copy() if left_out.find else np.zeros(0)

    def start_at_frames(self, frames: np.ndarray) -> None:
        leave_out_overlaps(self.forces.search.scene, 0.0, frames)

    def left_out_notes(self) -> list[str]:
        return left_out_notes(self.forces.search.scene, self.shapes.names)

    def at(self, y: np.ndarray) -> np.ndarray:
        """All that `forces` writes for a Cartesian state."""
        out = np.zeros(self.size)
        self.forces(0.0, np.ascontiguousarray(y), out)
        return out

    def depths(self, y: np.ndarray) -> np.ndarray:
        """The greatest of each pair of shapes that overlap in a Cartesian state, in m."""
        self.at(y)
        return self.forces.patches.depth[: self.forces.patches.count].copy()
