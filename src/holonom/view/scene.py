"""`Scene`: all that is drawn of a model at any frame, and a camera that frames its motion."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.pose import quaternion_of
from holonom.model.model import Model
from holonom.parts.element import Element
from holonom.parts.picture import Floor
from holonom.view import solids
from holonom.view.beams import Beams
from holonom.view.drawing import COIL, Drawing
from holonom.view.geometry import NO_TURN, rotate, unit
from holonom.view.motion import Frame
from holonom.view.pieces import Placed, between
from holonom.view.routes import slack_of, stations_of, stretches

_SAMPLES = 40
_TILES = ((236, 238, 241), (219, 223, 229))
_CLOTH, _ROPE, _ARROW = (96, 155, 215), (160, 120, 70), (215, 45, 45)


class Camera(NamedTuple):
    """`axes` are its right, its up, and the way to it from the `target`. It shows `half` of a width and a height."""

    target: np.ndarray
    axes: np.ndarray
    half: np.ndarray
    fov: float

    def distance(self, aspect: float) -> float:
        return float(max(self.half[1], self.half[0] / aspect) / math.tan(self.fov / 2))


def _is_track(element: Element) -> bool:
    """A slider lets what it carries travel far."""
    return element.is_joint and element.joint.has_position and not element.joint.turns


class Scene:
    """The frames are a sample of the motion. A vehicle that travels far is followed, and anything else is framed."""

    def __init__(self, model: Model, frames: Sequence[Frame], roomy: bool = False) -> None:
        """`roomy` leaves space for a motion that the frames don't show."""
        self.mechanism = mechanism = Mechanism(model)
        sample = [frames[i] for i in np.unique(np.linspace(0, len(frames) - 1, _SAMPLES).astype(int))]
        sample = [frame for frame in sample if np.isfinite(frame.origins).all()] or sample[:1]
        self.up = -unit(np.array(mechanism.gravity)) if any(mechanism.gravity) else np.eye(3)[model.dimensions - 1]
        value = mechanism.value
        floors = [Floor(alg.pad(value(p.point)), alg.unit(alg.pad(value(p.normal)))) for p in model.planes.values()]
        self._floors = [
            piece
            for e in mechanism.elements
            if e.kind is not None and e.table == "constraints"
            for piece in e.kind.picture(e, mechanism.flat)
            if isinstance(piece, Floor)
        ]
        pairs = dict.fromkeys(floors + self._floors)
        self._surfaces = [(np.array(point, float), np.array(normal, float)) for point, normal in pairs]
        still = np.array([np.hstack([frame.origins / mechanism.length, frame.turns]) for frame in sample])
        moves = np.ptp(still, axis=0).max(axis=1) > 1e-6
        self._moving = np.flatnonzero(moves) if moves.any() else np.arange(mechanism.node_count)
        reached = np.concatenate([frame.origins[self._moving] for frame in sample])
        # What stands still is framed only if it is near the motion.
        self._near = (
            reached.mean(axis=0),
            max(1.5 * np.ptp(reached, axis=0).max(), 2 * mechanism.length * mechanism.node_count**0.5),
        )
        self.follows, self._home = self._travels(sample), sample[0].origins[self._moving].mean(axis=0)
        spread = max(float(np.linalg.norm(np.ptp(self._landmarks(sample), axis=0))), 0.0) or mechanism.length
        spread = max(spread, mechanism.length) if model.bodies else spread
        gauge = float(np.clip(0.028 * mechanism.length, 0.004 * spread, 0.011 * spread))
        self.drawing, self._planes = Drawing(mechanism, gauge, sample), list[Any]()
        self.beams = (
            Beams(mechanism, gauge, [x for x in frames if np.isfinite(x.origins).all()]) if model.beams else None
        )
        self.notes, self.gauge = self.drawing.notes, gauge
        points = np.concatenate([self._outline(frame) for frame in sample])
        self.camera = self._aim(np.concatenate([points, self._footprints(points)]))
        self.radius = float(np.linalg.norm(points - self.camera.target, axis=1).max())
        if roomy or self.follows:
            self.camera = self.camera._replace(half=1.2 * np.maximum(self.camera.half, 0.75 * self.radius))
        self._planes = [self._plane(*plane) for plane in self._surfaces]
        pulls = [np.linalg.norm(f.arrows[:, 1], axis=1).max(initial=0) for f in frames]
        weight = sum(node.mass for node in mechanism.nodes) * math.hypot(*mechanism.gravity)
        self.usual_force = float(np.percentile([x for x in pulls if x] or [weight or 1.0], 80))

    def shift(self, frame: Frame) -> np.ndarray:
        """How far the camera has moved."""
        moved = (frame.origins[self._moving].mean(axis=0) - self._home) * self.follows
        return moved - self.up * (moved @ self.up) * bool(self._surfaces)

    def shows(self, frame: Frame) -> bool:
        """Whether all of the mechanism lies within the picture."""
        own = (self._outline(frame) - self.camera.target) @ self.camera.axes[:2].T
        return bool((np.abs(own) <= self.camera.half).all())

    def place(self, frame: Frame) -> list[Placed]:
        """The same groups at each frame, in the same order, with the planes first."""
        found = [tiles for plane in self._planes for tiles in self._tiles(frame, *plane)] + self.drawing.pieces.place(
            frame
        )
        found += self._ropes(frame) if self.drawing.ropes or self.drawing.tendons else []
        found += self.beams.place(frame) if self.beams else []
        if self.drawing.cloth:
            nodes, points, faces = self.drawing.cloth
            sheet = solids.Solid(frame.world(nodes, points), faces)
            found.append(Placed(sheet, np.zeros((1, 3)), NO_TURN[None], np.ones((1, 3)), np.array([_CLOTH]), nodes))
        return found

    def arrows(self, frame: Frame) -> list[Placed]:
        """Their lengths go as the forces, up to twice that of a usual one."""
        starts, forces = frame.arrows[:, 0] + 10 * self.gauge * np.eye(3)[2] * self.mechanism.flat, frame.arrows[:, 1]
        lengths = 0.4 * self.radius * np.minimum(np.linalg.norm(forces, axis=1) / self.usual_force, 2)
        heads = np.minimum(4 * self.gauge, lengths / 2)
        necks, tips = (starts + unit(forces) * x[:, None] for x in (lengths - heads, lengths))
        return [
            between(solids.cylinder(12), starts, necks, heads / 8, _ARROW),
            between(solids.cone(), necks, tips, heads / 3, _ARROW),
        ]

    def traces(self, frame: Frame) -> np.ndarray:
        """Where the points are that leave trails. In the plane those lie behind the links."""
        nodes, points = (np.array([point[k] for point in self.drawing.traced[:12]]) for k in (0, 1))
        return (
            frame.world(nodes, points) - np.eye(3)[2] * 2 * self.gauge * self.mechanism.flat
            if len(nodes)
            else np.zeros((0, 3))
        )

    def _outline(self, frame: Frame) -> np.ndarray:
        """Points that about enclose what the camera must show."""
        found = []
        for solid, positions, turns, scales, _, owners, is_ground in self.place(frame):
            points = solid.vertices[:: 1 + len(solid.vertices) // 40] if len(positions) < 50 else solid.corners
            copies = positions[:, None] + rotate(turns[:, None], points * scales[:, None])
            each = np.repeat(owners[: len(copies)] if len(owners) == len(copies) else self._moving[:1], len(points))
            found += [] if is_ground else [self._wanted(copies.reshape(-1, 3), each)]
        return np.concatenate(found) - self.shift(frame)

    def _travels(self, frames: Sequence[Frame]) -> bool:
        elements = self.mechanism.elements
        holds = [e for e in elements if len(e.nodes) == 2 and not _is_track(e)]
        tied = bool((np.isin(np.array([e.nodes for e in holds]).reshape(-1, 2), self._moving).sum(axis=1) == 1).any())
        size = max(float(np.linalg.norm(np.ptp(frames[0].origins[self._moving], axis=0))), self.mechanism.length)
        path = np.array([frame.origins[self._moving].mean(axis=0) for frame in frames])
        path -= np.outer(path @ self.up, self.up) * bool(self._surfaces)
        whole = bool(self.mechanism.model.joints or self._floors) or not (
            self.mechanism.model.particles or self._surfaces
        )
        return bool(whole and not tied and np.linalg.norm(np.ptp(path, axis=0)) > 4 * size)

    def _landmarks(self, frames: Sequence[Frame]) -> np.ndarray:
        nodes, ends = self.mechanism.nodes, [(i, alg.ZERO) for i in range(self.mechanism.node_count)]
        for e in self.mechanism.elements[: 3 * len(ends) + 100]:
            ends += [
                (i, alg.add(arm, nodes[i].center)) for i, arm in zip(e.nodes, e.data.get("arms", ()), strict=False)
            ]
        which, points = np.array([i for i, _ in ends]), np.array([point for _, point in ends], float)
        return np.concatenate([self._wanted(f.world(which, points), which) - self.shift(f) for f in frames])

    def _wanted(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        moving, away = np.isin(owners, self._moving), np.linalg.norm(points - self._near[0], axis=1) / self._near[1]
        return points[moving | ((away < (1 if away.max() > 4 else 4)) & (not self.follows))]

    def _footprints(self, points: np.ndarray) -> np.ndarray:
        """The points of the planes that lie nearest to the motion, if they are near enough to be worth showing."""
        found = [np.zeros((0, 3))]
        for point, normal in self._surfaces:
            heights = (points - point) @ normal
            if heights.min() < np.ptp(points, axis=0).max():
                found.append(points[[heights.argmin()]] - normal * (heights.min() + 6 * self.gauge))
        return np.concatenate(found)

    def _aim(self, points: np.ndarray) -> Camera:
        """From a little above and to the side of the direction in which the motion is thinnest."""
        axes, fov = np.eye(3), math.radians(6)
        if not self.mechanism.flat:
            level = [
                unit(axis - self.up * (axis @ self.up))
                for axis in np.eye(3)[np.argsort(np.abs(self.up), kind="stable")[:2]]
            ]
            right = level[int(np.ptp(points @ level[1]) > 1.3 * np.ptp(points @ level[0]))]
            back = unit(np.cross(right, self.up) + 0.5 * right + 0.42 * self.up)
            right = unit(np.cross(self.up, back))
            axes, fov = np.array([right, np.cross(back, right), back]), math.radians(24)
        own = points @ axes.T
        middle = (own.min(axis=0) + own.max(axis=0)) / 2
        half = np.abs(own - middle)[:, :2] + ((own - middle)[:, 2:] * math.tan(fov / 2))
        return Camera(middle @ axes, axes, 1.08 * half.max(axis=0), fov)

    def _plane(self, point: np.ndarray, normal: np.ndarray) -> tuple[Any, ...]:
        along = (
            np.cross(normal, np.eye(3)[2])
            if self.mechanism.flat
            else np.array(alg.normals(tuple(normal), tuple(normal))[0])
        )
        turn = np.array(quaternion_of(tuple(along), tuple(normal if self.mechanism.flat else np.cross(normal, along))))
        return point, turn, float(f"{self.radius / 3:.0e}")

    def _tiles(self, frame: Frame, point: np.ndarray, turn: np.ndarray, cell: float) -> list[Placed]:
        """A board under the camera's target. It moves by pairs of squares, so that it seems to stand still."""
        (x, y, _), flat, offset = (
            rotate(turn, np.eye(3)),
            self.mechanism.flat,
            self.camera.target + self.shift(frame) - point,
        )
        middle = point + sum(2 * cell * np.round(offset @ way / (2 * cell)) * way for way in ([x] if flat else [x, y]))
        count = 2 * math.ceil((4 if self.follows or flat else 1.2) * self.radius / cell + 1)
        middle = middle - (2.5 * y + 5 * np.eye(3)[2]) * self.gauge * flat
        scale = np.array([[cell, 5 * self.gauge if flat else cell, cell]])
        return [
            Placed(
                solids.tiles(count, 1 if flat else count, k),
                middle[None],
                turn[None],
                scale,
                np.array([color]) - 35 * flat,
                np.array([-1]),
                True,
            )
            for k, color in enumerate(_TILES)
        ]

    def _ropes(self, frame: Frame) -> list[Placed]:
        """A spring over pulleys is a cord, with its coil in its first span."""
        lines, coils, layer = list[np.ndarray](), list[np.ndarray](), self.drawing.rope_layer
        for element, length in self.drawing.ropes:
            stations = stations_of(self.mechanism, element, frame)
            own = stretches(stations, slack_of(element, frame, stations, length), self.up)
            lines += [line + layer for line in own] if element.others else own
        for element in self.drawing.tendons:
            first, *rest = (line + layer for line in stretches(stations_of(self.mechanism, element, frame), 0, self.up))
            coils.append(first[[0, -1]])
            lines += rest
        starts, ends = np.concatenate([line[:-1] for line in lines]), np.concatenate([line[1:] for line in lines])
        found = [between(solids.cylinder(12), starts, ends, 0.4 * self.gauge, _ROPE)]
        if coils:
            starts, ends = np.swapaxes(coils, 0, 1)
            found.append(between(solids.coil(), starts, ends, 2.2 * self.gauge, COIL))
        return found
