"""Where each node's numbers are kept, in Cartesian coordinates.

A body has its centre of mass and its angle or quaternion in q, and that centre's world velocity and its angular
velocity in local axes in v.
"""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.program import Allocator, Place
from holonom.equations.compliance import BLOCK_SIZE, FIRST_FORCE
from holonom.equations.mechanism import Mechanism
from holonom.equations.state import NO_EXTRAS, Extras, StateLayout
from holonom.linalg.pattern import offsets
from holonom.parts.frame import Indices

PAIR_COLUMNS = ("fx", "fy", "fz", "normal", "gap")  # as the inputs hold them for each named pair


class Layout:
    """With `tree`, the names of the joints that have coordinates of their own, the state here is worked out from those
    and lies in `work`. Each such joint's position and rate follow it, and its rate counts as one more speed.
    """

    def __init__(self, mechanism: Mechanism, tree: Sequence[str] | None = None, extras: Extras = NO_EXTRAS) -> None:
        self.dimensions = mechanism.model.dimensions
        self.work, self.inputs = Allocator("work"), Allocator("inputs")
        self.is_body = np.array([node.kind == "body" for node in mechanism.nodes[:-1]])
        attitude, spin, rotation = (1, 1, 2) if mechanism.flat else (4, 3, 9)
        self.position_start = offsets(self.dimensions + np.where(self.is_body, attitude, 0))
        self.velocity_start = offsets(self.dimensions + np.where(self.is_body, spin, 0))
        self.positions, self.velocities = int(self.position_start[-1]), int(self.velocity_start[-1])
        joints = (e for e in mechanism.elements if e.is_joint)
        hinges = [e.name for e in joints if e.joint.has_running_position or (e.joint.turns and not mechanism.flat)]
        self.state = StateLayout(self.positions, self.velocities, hinges, extras, list(mechanism.model.states))
        self.size = self.state.size
        # Under a contact method, the forces that it finds are inputs: on each speed, of each stop, plane and pair.
        self.has_contact = extras.contact
        self.first_stop: dict[str, int] = {}  # by the part's path
        self.stops = 0
        if self.has_contact:
            for element in mechanism.elements:
                if element.stop_settings:
                    self.first_stop[element.path] = self.stops
                    self.stops += len(element.stop_settings)
        self.planes = list(mechanism.model.planes)
        self.applied = self.inputs.take(self.velocities if self.has_contact else 0)
        self.stop_forces = self.inputs.take(3 * self.stops)
        self.plane_forces = self.inputs.take(3 * len(self.planes))
        self.pairs = list(mechanism.model.named_pairs)
        self.pair_columns = self.inputs.take(len(PAIR_COLUMNS) * len(self.pairs))
        self.actuated = mechanism.actuated
        self.efforts = self.inputs.take(len(self.actuated))
        self.control_of = {name: self.inputs.take(1).index for name in mechanism.model._controls}
        # Compliant contact has inputs of its own for the forces, the planes and the pairs.
        columns = 3 * len(self.planes) + len(PAIR_COLUMNS) * len(self.pairs)
        self.compliant = self.inputs.take(FIRST_FORCE + self.velocities + columns if extras.compliance else 0)
        self.compliant_columns = self.compliant + (FIRST_FORCE + self.velocities)
        self.compliant_slopes = self.work.take(BLOCK_SIZE * len(extras.compliance.blocks) if extras.compliance else 0)

        self.y = Place("y", 0) if tree is None else self.work.take(self.size)  # where the Cartesian state lies
        self.tree = {name: i for i, name in enumerate(tree or ())}
        self.coordinates = self.work.take(2 * len(self.tree))
        self.bends = self.work.take(len(mechanism.meshes))  # see `bending`
        # The rotation of each body is worked out once for all its joints: cosine and sine, or nine entries.
        rotation_sizes = np.where(self.is_body, rotation, 0)
        self._rotations = self.work.take(int(rotation_sizes.sum())) + offsets(rotation_sizes)

    def pose(self, nodes: Indices) -> Place:
        return self.y + self.position_start[nodes]

    def twist(self, nodes: Indices) -> Place:
        return self.y + (self.positions + self.velocity_start[nodes])

    def rotation(self, nodes: Indices) -> Place:
        return Place("work", self._rotations.index[nodes])

    def winding(self, joints: list[str]) -> Place:
        return self.y + np.array([self.state.angle_of[name] for name in joints])

    def effort(self, joints: list[str]) -> Place:
        return self.efforts + np.array([self.actuated[name] for name in joints])
