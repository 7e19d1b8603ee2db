"""Makes the `Contacts` of a System, and puts what they found into words and tables."""

import math
from functools import cached_property

import numpy as np

from holonom.codegen.kernels import compile_ahead
from holonom.codegen.structs import Function
from holonom.collision.left_out import leave_out_overlaps
from holonom.contact.bearings import forget_loads, make_bearing_solver, make_bearings
from holonom.contact.buried import buried_notes
from holonom.contact.contacts import NEAR, Contacts
from holonom.contact.forces import make_forces
from holonom.contact.gaps import make_gaps
from holonom.contact.log import make_log
from holonom.contact.nodes import NO_SPEED, make_nodes
from holonom.contact.path_delassus import add_path_delassus
from holonom.contact.response import make_reader, make_response
from holonom.contact.rows import JointStop, make_rows
from holonom.contact.scene import SceneBuilder
from holonom.contact.scene_pairs import left_out_notes
from holonom.contact.search import fill_rows, make_search
from holonom.contact.solver import make_solver, solve
from holonom.equations import stepping
from holonom.equations.state import WITH_CONTACT
from holonom.model.compliance import is_all_compliant
from holonom.names import listing
from holonom.parts.element import GROUND_INDEX, Element, StopSetting
from holonom.system.assembled import AssembledModel
from holonom.system.joint_system import JointSystem
from holonom.system.system import System


def bouncing_parts(assembled: AssembledModel) -> list[str]:
    """The paths of those that have a restitution."""
    model = assembled.model
    collides = model.contact is not None or bool(model.planes)
    named = [
        (f"{table}.{name}", part)
        for table, name, part in model.parts()
        if collides or table in ("joints", "constraints")
    ]
    named += [("contact", part) for part in (model.contact, *model.contact.pairs)] if model.contact else []
    for name, body in model.bodies.items() if collides else ():
        named += [(f"bodies.{name}.shape", shape) for shape in body.colliding_shapes()]
    return [path for path, part in named if assembled.mechanism.number(getattr(part, "restitution", None))]


def touching(assembled: AssembledModel, y: np.ndarray, stops: bool) -> list[str]:
    """The parts whose shapes touch in a Cartesian state. With `stops`, also the joints that are at a limit or taut."""
    model = assembled.model
    names = _joints_at_stops(assembled, y) if stops else []
    if model.contact is not None or model.planes:
        problem = ContactProblem(System(assembled, "looped", WITH_CONTACT))
        layout = problem.system.equations.state
        state = np.zeros(layout.size)
        state[layout.own] = y[layout.own]
        problem.search(0.0, state)
        rows = problem.contacts.rows
        for i in range(rows.stops, rows.count):
            if rows.gap[i] < 1e-9 * problem.contacts.length:
                names += problem.parts_of(i)
    return list(dict.fromkeys(names))


def _joints_at_stops(assembled: AssembledModel, y: np.ndarray) -> list[str]:
    names = []
    for element in assembled.mechanism.elements:
        for setting in element.stop_settings:
            if setting.column:
                (value,) = assembled.read([f"{element.name}.{setting.column}"], y)
                if setting.side * (value - setting.limit) < 1e-9 * min(1.0, assembled.mechanism.length):
                    names.append(element.name)
    return names


def _joint_stop(element: Element, setting: StopSetting, fixed: np.ndarray) -> JointStop:
    nodes, wide = element.nodes, stepping.wide_nodes(element)
    if element.others:
        nodes = (GROUND_INDEX, next((node for node in wide if not fixed[node]), GROUND_INDEX))
    return JointStop(element.name, nodes, setting.restitution, setting.bound, setting.grips, wide)


class ContactProblem:
    """With `facets`, the friction cone is polyhedral. A method that has a solver of its own leaves `solves` off."""

    def __init__(self, system: System, facets: int = 0, solves: bool = True) -> None:
        if solves:
            compile_ahead(solve, fill_rows)
        equations, mechanism = system.cartesian, system.assembled.mechanism
        self.system = system
        only = (GROUND_INDEX,) if is_all_compliant(system.model) else ()  # the ground has just the planes
        self.shapes: SceneBuilder = system.kept("shapes", lambda: SceneBuilder(mechanism, only))
        fixed = self.shapes.fixed_nodes()
        stops = [
            _joint_stop(element, setting, fixed) for element in mechanism.elements for setting in element.stop_settings
        ]
        self._stop_names = [stop.joint for stop in stops]
        length = system.length
        frequency = math.sqrt(math.hypot(*mechanism.gravity) / length) or system.assembled.pace or 1.0
        scene = self.shapes.build()
        in_joint_coordinates = isinstance(system, JointSystem)
        nodes = make_nodes(equations, mechanism, fixed, self.shapes.node_radii(), in_joint_coordinates)
        rows = make_rows(nodes, stops, scene.points.capacity)
        self.contacts = Contacts(
            rows=rows,
            search=make_search(rows, scene, system.in_cartesian.bind(stepping.stop_records(equations))),
            forces=make_forces(equations, self.shapes.names),
            log=make_log(),
            length=length,
            frequency=frequency,
        )
        bearings = self.contacts.bearings = make_bearings(system, rows, scene, self.contacts.forces, frequency)
        if solves:
            self.contacts.response = make_response(system, nodes)
            solver = self.contacts.solver = make_solver(rows, self.contacts.response, facets, length, frequency)
            if not isinstance(system, JointSystem):
                add_path_delassus(solver, system.cartesian.saddle.data)
            self.contacts.solve = make_bearing_solver(solver, bearings) if bearings.count else solver
        else:
            assert isinstance(system, JointSystem)
            self.contacts.response = make_reader(system, nodes)
        self.start_at(system.in_cartesian.start)

    @cached_property
    def gaps(self) -> Function:
        """See `make_gaps`."""
        return make_gaps(self.system, self.contacts, self.shapes)

    def reset(self) -> None:
        """Forget the last run."""
        c = self.contacts
        c.log.clear()
        forget_loads(c.bearings)
        if c.solver is not None:
            c.solver.warm_start.clear()
        c.search.approach_speed[:] = 0.0
        c.search.scene.points.overflowed = False
        if c.search.scene.surfaces:
            c.search.scene.surfaces.tracks.clear()
        if c.search.scene.outlines:
            c.search.scene.outlines.tracks.count[:] = 0
        c.forces.inputs[: c.forces.size] = 0.0
        self.start_at(self.system.in_cartesian.start)

    def start_at(self, y: np.ndarray) -> None:
        """Leave out the shapes of one robot that overlap in this Cartesian state, and no others."""
        search = self.contacts.search
        if search.scene.left_out.find:
            self.search(0.0, y)
            self.start_at_frames(search.frames)
            self.contacts.rows.count = 0

    @property
    def start_frames(self) -> np.ndarray:
        """The nodes' frames that decided what is left out. Without a robot there are none."""
        left_out = self.contacts.search.scene.left_out
        return left_out.frames.copy() if left_out.find else np.zeros(0)

    def start_at_frames(self, frames: np.ndarray) -> None:
        leave_out_overlaps(self.contacts.search.scene, 0.0, frames)

    def left_out_notes(self) -> list[str]:
        return left_out_notes(self.contacts.search.scene, self.shapes.names)

    def search(self, t: float, y: np.ndarray) -> None:
        """Find the contacts of a Cartesian state that are closed, or near to it."""
        search, nodes = self.contacts.search, self.contacts.rows.nodes
        speeds = y[self.system.cartesian.state.speeds]
        nodes.twist[:] = np.where(nodes.speed_index == NO_SPEED, 0.0, speeds[nodes.speed_index])
        search.lookahead = search.horizon = 0.0
        search.margin = NEAR * self.contacts.length
        search(t, y, y)

    def parts_of(self, i: int) -> list[str]:
        """The joint, or the two owners of shapes, of contact i."""
        stops, scene = self.contacts.rows.stops, self.contacts.search.scene
        if i < stops:
            return [self._stop_names[i]]
        shapes = (scene.points.first[i - stops], scene.points.second[i - stops])
        return [self.shapes.names[scene.owner[shape]] for shape in shapes]

    def point_forces(self) -> np.ndarray:
        """(points, 2, 3): each contact point, and the last force on the second shape there, in the world."""
        rows = self.contacts.rows
        own = slice(rows.stops, rows.count)
        impulses = np.einsum("ij,ijk->ik", rows.impulse.reshape(-1, 3)[own], rows.axes.reshape(-1, 3, 3)[own])
        impulses[rows.active[own] == 0] = 0.0
        points = self.contacts.search.scene.points.point.reshape(-1, 3)[: len(impulses)]
        return np.stack([points, impulses / (rows.duration or np.inf)], axis=1)

    def events(self) -> dict[str, np.ndarray]:
        return self.contacts.log.table([*self.shapes.names, *self._stop_names])

    def remarks(self) -> list[str]:
        search, said = self.contacts.search, self.shapes.notes + self.left_out_notes()
        search.find_stops(0.0, self.system.in_cartesian.start, search.stop_records)
        gaps = search.stop_records[stepping.STOP_GAP :: stepping.STOP_RECORD][: len(self._stop_names)]
        outside = [name for name, gap in zip(self._stop_names, gaps, strict=True) if gap < -1e-6]
        if joints := [name for name in outside if name not in self.system.model.constraints]:
            said.append(f"These joints start beyond their stops: {listing(joints)}. Give them a position.")
        if couplings := [name for name in outside if name not in joints]:
            said.append(
                f"These start beyond their free play, which leaves them more of it: {listing(couplings)}. "
                "State positions that agree for both of the joints that each couples."
            )
        if search.scene.surfaces:
            poses = self.contacts.rows.nodes.pose_start[: self.shapes.count, None]
            said += buried_notes(self.shapes, self.system.in_cartesian.start[poses + np.arange(3)])
        return said + self.contacts.log.remarks()
