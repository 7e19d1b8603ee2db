"""Makes the `Contacts` of a System, and puts what they found into words and tables."""

import math
from typing import Any

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.program import Call, Place, each
from holonom.codegen.structs import invoke
from holonom.contact import impulses
from holonom.contact.contacts import EVENT_KINDS, Contacts, gather
from holonom.contact.coulomb import MOST_FOR_NEWTON, Dense
from holonom.contact.scene import SceneBuilder
from holonom.equations import stepping
from holonom.equations.joint_space import JointSpace
from holonom.equations.mechanism import GROUND_INDEX
from holonom.equations.state import WITH_CONTACT
from holonom.equations.topology import Components
from holonom.model.names import listing
from holonom.system.assembled import AssembledModel
from holonom.system.system import JointSystem, System

_MOST_DENSE = 1500  # rows in an island that has joints
_MOST_FOR_LEMKE = 1500  # unknowns
_MOST_EVENTS = 100_000
_CALM = 1.6
_GRIP = 1e6  # the friction of a rope that grips, in an impact


def _in_joint_coordinates(c: Contacts, system: JointSystem) -> None:
    """`smooth` also factors the joint-space matrix and keeps the pose, so that `respond` is J M⁻¹ Jᵀ there."""
    eq, y, out = system.equations, Place("y", 0), Place("out", 0)
    assert isinstance(eq, JointSpace)
    c.lifted, c.lift, c.size, c.change = 1, system.lift, eq.layout.velocities, np.zeros(eq.velocities)
    c.mirror, c.x, c.step = np.zeros(eq.layout.size), eq.work[eq.x.index :], eq.work[eq.solution.index :]
    c.mirror_speeds, c.displace = c.mirror[eq.layout.positions :], system.compile(eq.displacement())
    c.lift_rates = system.compile(eq.pushed(with_bias=True))
    pull = system.compile(eq.pulled(), range(eq.solution.index, eq.solution.index + eq.velocities + eq.rows))
    pose, kept = np.zeros(eq.size), Place("inputs", 0)
    factoring = [*each(eq.size, lambda x: x, kept, y), Call(system.matrices, y, out), *eq.saddle.factor()]
    c.smooth = system.bind([Call(system.flow("none").rate, y, out), *factoring], inputs=pose)
    push = Call(system.compile(eq.pushed(with_bias=False)), kept, out)
    c.respond = system.bind([Call(pull, kept, out), *eq.saddle.solve(eq.solution), push], inputs=pose)


def touching(assembled: AssembledModel, y: np.ndarray, stops: bool) -> list[str]:
    """The parts whose shapes touch in a Cartesian state. With `stops`, also the joints that are at a limit or taut."""
    model, names = assembled.model, []
    for element in assembled.mechanism.elements if stops else ():
        if set(element.stops) - {"friction"}:
            rope = element.variant[0] == "rope"
            (value,), data = assembled.read([f"{element.name}.{'length' if rope else 'position'}"], y), element.data
            low, high = (
                (data["least"] or -np.inf, data["length"] if "taut" in element.stops else np.inf)
                if rope
                else data["limits"]
            )
            names += [element.name] * bool(min(value - low, high - value) < 1e-9 * min(1.0, assembled.mechanism.length))
    if model.contact is not None or model.planes:
        problem = ContactProblem(System(assembled, "looped", WITH_CONTACT))
        problem.look(0.0, np.append(y, [0.0, 0.0]))
        c = problem.contacts
        names += [name for i in range(c.stops, c.count) if c.gap[i] < 1e-9 * c.length for name in problem.parts_of(i)]
    return list(dict.fromkeys(names))


class ContactProblem:
    def __init__(self, system: System, facets: int = 0) -> None:
        self.system, self.shapes = system, system.kept("shapes", lambda: SceneBuilder(system.assembled.mechanism))
        eq, mechanism, scene = system.cartesian, system.assembled.mechanism, self.shapes.build()
        self.contacts = c = Contacts(gather=compiled(gather), solve=compiled(impulses.solve), scene=scene)
        c.nodes, c.velocities = mechanism.node_count, eq.velocities
        c.positions, c.speeds = system.equations.positions, system.equations.velocities
        c.length, c.pace = (
            system.length,
            math.sqrt(math.hypot(*mechanism.gravity) / system.length) or system.assembled.pace or 1.0,
        )
        c.find_stops = system.in_cartesian.bind(stepping.stop_records(eq))
        if isinstance(system, JointSystem):
            _in_joint_coordinates(c, system)
        else:
            c.smooth, c.size, c.displace = (
                system.flow("none").rate,
                eq.velocities + eq.rows,
                system.bind(eq.displacement()),
            )
            c.x = c.step = eq.work[eq.x.index :]
            c.respond = system.bind(eq.saddle.solve(eq.x) + eq.free_accelerations())
        if stages := system.equations.row_power(Place("out", 0)):
            c.driven, c.row_power = 1, system.compile(system.equations.frames + stages)
        c.force_count = eq.velocities + 3 * (eq.layout.stops + len(eq.layout.planes))
        c.forces, c.log, c.log_capacity = (
            eq.inputs[eq.layout.applied.index :],
            np.zeros((_MOST_EVENTS, 5)),
            _MOST_EVENTS,
        )
        self._lay_out_nodes()
        self._lay_out_contacts(eq.layout.stops + scene.points.capacity)
        rows = min(3 * len(c.gap), _MOST_DENSE)
        room = (min(len(c.gap) * (facets + 2), _MOST_FOR_LEMKE) + 2) ** 2 if facets else min(rows, MOST_FOR_NEWTON) ** 2
        c.dense = Dense(capacity=rows, facets=facets, room=room, w=np.zeros(rows**2), matrix=np.zeros(room))
        c.dense.basis = np.zeros(2 * math.isqrt(room) + 1)
        for name in ("b", "x", "friction", "bound", "gain", "u", "f", "step", "trial", "best", "center"):
            setattr(c.dense, name, np.zeros(rows + 3 * (facets + 2)))

    def reset(self) -> None:
        c = self.contacts
        c.table_size, c.logged, c.unconverged, c.worst_misfit, c.deepest = 16, 0, 0, 0.0, 0.0
        c.threat[:] = c.table_key[:16] = c.forces[: c.force_count] = c.scene.points.overflowed = 0

    def look(self, t: float, y: np.ndarray) -> None:
        """Find the contacts of a Cartesian state that are closed, or near to it."""
        c = self.contacts
        c.v[:] = np.where(c.speed >= 0, y[c.positions + c.speed], 0.0)
        c.lead, c.span, c.slack = 0.0, 0.0, 0.05 * c.length
        invoke(c.gather, c, t, y, y)

    def parts_of(self, i: int) -> list[str]:
        c = self.contacts
        ends = (c.scene.points.first, c.scene.points.second)
        return (
            [self._stop_names[i]]
            if i < c.stops
            else [self.shapes.names[c.scene.owner[end[i - c.stops]]] for end in ends]
        )

    def events(self) -> dict[str, np.ndarray]:
        c, names = self.contacts, np.array([*self.shapes.names, *self._stop_names, ""])
        t, kind, first, second, speed = c.log[: min(c.logged, _MOST_EVENTS - 1)].T.copy()
        parts = {"first": names[first.astype(int)], "second": names[second.astype(int)]}
        return {"t": t, "kind": np.array(EVENT_KINDS)[kind.astype(int)], **parts, "speed": speed}

    def remarks(self) -> list[str]:
        c, said = self.contacts, list(self.shapes.notes)
        c.find_stops(0.0, self.system.in_cartesian.start, c.records)
        gaps = zip(self._stop_names, c.records[:: stepping.STOP_RECORD], strict=True)
        if outside := [name for name, gap in gaps if gap < -1e-6]:
            said.append(f"These joints start beyond their stops: {listing(outside)}. Give them a position.")
        if c.logged >= _MOST_EVENTS:
            said.append(f"The table of contact events holds only the first {_MOST_EVENTS - 1:,} of {c.logged:,}.")
        if c.unconverged:
            said.append(
                f"The contact solver didn't converge in {c.unconverged:,} steps. At worst it was off by "
                f"{c.worst_misfit:.1e} of the velocities in play."
            )
        return said

    def _with_ground(self, name: str, values: Any, ground: Any = 0) -> None:
        """An array that the kernels may also read at node −1."""
        values = np.asarray(values)
        whole = np.concatenate([np.full((1, *values.shape[1:]), ground), values])
        setattr(self.contacts, name, whole)
        setattr(self.contacts, name, getattr(self.contacts, name)[1:])

    def _lay_out_nodes(self) -> None:
        c, eq, mechanism = self.contacts, self.system.cartesian, self.system.assembled.mechanism
        layout, nodes = eq.layout, mechanism.nodes[:-1]
        speed, mobility = np.full((c.nodes, 6), -1), np.zeros((c.nodes, 10))
        for i, node in enumerate(nodes):
            own = [0, 1, 5] if mechanism.flat else range(6)
            count = layout.velocity_start[i + 1] - layout.velocity_start[i]
            speed[i, list(own)[:count]] = layout.velocity_start[i] + np.arange(count)
            if node.mass:
                mobility[i, 0] = 1 / node.mass
                if node.kind == "body":
                    mobility[i, 1:] = (
                        [*[0] * 8, 1 / (node.inertia[2][2] or np.inf)]
                        if mechanism.flat
                        else np.linalg.pinv(node.inertia, 1e-9).ravel()
                    )
        fixed = np.array([self.shapes.welds.find(i) == self.shapes.welds.find(GROUND_INDEX) for i in range(c.nodes)])
        families = Components(c.nodes)
        for moving in ([node for node in touched if not fixed[node]] for touched in eq.numbering.touched):
            for other in moving[1:]:
                families.join(other, moving[0])
        c.pose_start, c.reach, c.island, c.counts = (
            layout.position_start,
            self.shapes.reaches(),
            np.zeros(c.nodes),
            np.zeros(c.nodes),
        )
        self._with_ground("family", np.where(fixed, -1, [families.find(i) for i in range(c.nodes)]), -1)
        self._with_ground("frames", np.zeros((c.nodes, 12)), [0, 0, 0, *np.eye(3).ravel()])
        self._with_ground("speed", speed, -1)
        others = {
            "jointed": (eq.bound | bool(c.lifted)) & ~fixed,
            "mobility": mobility * ~fixed[:, None],
            "v": np.zeros((c.nodes, 6)),
            "moves": np.zeros(c.nodes),
        }
        c.calm = _CALM
        for name, values in (others | {"threat": np.zeros(c.nodes), "stirred": np.zeros(c.nodes)}).items():
            self._with_ground(name, values)

    def _lay_out_contacts(self, capacity: int) -> None:
        c, mechanism = self.contacts, self.system.assembled.mechanism
        widths = dict.fromkeys(
            ("first", "second", "chosen", "key", "gap", "friction", "restitution", "bound", "grip", "order"), 1
        )
        widths |= {
            "axes": 9,
            "jacobian": 36,
            "push": 36,
            "pivots": 4,
            "drift": 3,
            "before": 3,
            "offset": 3,
            "impulse": 3,
        }
        for name, width in (widths | {"table_key": 4, "table_force": 12}).items():
            setattr(c, name, np.zeros(capacity * width))
        stops = [(element, kind) for element in mechanism.elements[c.nodes :] for kind in element.stops]
        c.stops, c.records, self._stop_names = (
            len(stops),
            np.zeros(stepping.STOP_RECORD * len(stops)),
            [e.name for e, _ in stops],
        )
        for i, (element, kind) in enumerate(stops):
            joint, (c.first[i], c.second[i]), c.key[i] = mechanism.model.joints[element.name], element.nodes, i
            c.restitution[i], c.grip[i] = (
                mechanism.number(joint.restitution) or 0.0,
                _GRIP * (joint.grip and kind == "taut"),
            )
            c.bound[i], c.axes[9 * i : 9 * i + 9] = (
                mechanism.number(joint.friction) if kind == "friction" else 0,
                np.eye(3).ravel(),
            )
