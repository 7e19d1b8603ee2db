"""A scene in viser. It is sent at a standard size about the origin, so that single precision serves any scale."""

import contextlib
import io
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from holonom.errors import InputError
from holonom.view.films import TRAIL
from holonom.view.geometry import Vector
from holonom.view.motion import Frame
from holonom.view.pieces import Placed
from holonom.view.scene import Camera, Scene

SIZE = 2.0  # the radius of a scene, as viser has it
_USUAL_ASPECT = 1.6  # a window's width over its height


def start_server(host: str, port: int, label: str) -> Any:
    """If the port is taken, the next free one serves."""
    import socket

    import viser

    try:
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(
            f"host: can't listen on {host!r} ({error}). Use 127.0.0.1, or an address of this machine."
        ) from None
    with contextlib.redirect_stdout(io.StringIO()):
        server = viser.ViserServer(host=host, port=port, label=label, verbose=False)
    server.gui.configure_theme(show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    server.scene.configure_default_lights(cast_shadow=True)
    return server


def stop_server(server: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        server.stop()


def _framing(scene: Scene, columns: int = 1, rows: int = 1) -> Camera:
    return scene.camera._replace(half=scene.camera.half * [columns, rows] * 1.15 * SIZE / scene.radius)


def aim_camera(server: Any, scene: Scene, columns: int = 1, rows: int = 1) -> float:
    """Returns the least ratio of width to height at which a window then shows all of the scene."""
    camera = _framing(scene, columns, rows)
    distance = camera.distance(_USUAL_ASPECT)
    up = scene.camera.axes[1] if scene.mechanism.flat else scene.up
    server.scene.set_up_direction(tuple(up))
    first = server.initial_camera
    first.up = tuple(up)
    for own in (first, *(client.camera for client in server.get_clients().values())):
        own.position, own.look_at, own.fov = tuple(distance * camera.axes[2]), (0.0, 0.0, 0.0), camera.fov
        own.near, own.far = distance / 50, distance * 50
    for client in server.get_clients().values():
        client.camera.up_direction = tuple(up)
    return min(float(camera.half[0] / camera.half[1]), _USUAL_ASPECT)


def fit_windows(server: Any, scene: Scene) -> None:
    """Give each window the field of view that its shape needs, which leaves the user's turning and zooming alone."""
    camera = _framing(scene)
    for client in server.get_clients().values():
        if client.camera.image_width > 0 and client.camera.image_height > 0:
            widening = camera.distance(client.camera.aspect) / camera.distance(_USUAL_ASPECT)
            client.camera.fov = 2 * math.atan(widening * math.tan(camera.fov / 2))


class Stage:
    """`on_drag(event, owners)` is told of the mouse. `offset` is for a panel beside others."""

    def __init__(
        self, server: Any, scene: Scene, name: str, offset: Any = 0.0, on_drag: Callable[..., None] | None = None
    ):
        self._api, self._scene, self._name, self._offset, self._on_drag = server.scene, scene, name, offset, on_drag
        self._root, self._scale = server.scene.add_frame(name, show_axes=False), SIZE / scene.radius
        self._handles: dict[Hashable, Any] = {}
        self._sent: dict[Hashable, Any] = {}
        self._origin = scene.camera.target

    def to_world(self, point: Vector) -> np.ndarray:
        return (np.array(point) - self._offset) / self._scale + self._origin

    def show(self, frame: Frame) -> None:
        self._origin = self._scene.camera.target + self._scene.shift(frame)
        arrows = self._scene.arrows(frame)
        for key, group in (*enumerate(self._scene.place(frame)), ("shafts", arrows[0]), ("heads", arrows[1])):
            if len(group.owners) > len(group.positions):
                self._show_sheet(key, group)
            else:
                self._show_copies(key, group)

    def show_trails(self, trails: np.ndarray) -> None:
        """By frame and by point."""
        segments = np.stack([trails[:-1], trails[1:]], axis=2).reshape(-1, 2, 3) - self._scene.camera.target
        points = (segments * self._scale).astype(np.float32)
        if "trails" in self._handles:
            self._handles["trails"].points = points
        elif len(points):
            self._handles["trails"] = self._api.add_line_segments(
                f"{self._name}/trails", points, TRAIL, thickness=2.0, thickness_units="screen"
            )
        self.follow()

    def follow(self) -> None:
        """Keep the trails where they were drawn, though the camera has moved."""
        if "trails" in self._handles:
            self._handles["trails"].position = self._at(self._scene.camera.target)

    def remove(self) -> None:
        for handle in (*self._handles.values(), self._root):
            handle.remove()

    def _at(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.clip((points - self._origin) * self._scale + self._offset, -1e6, 1e6)).astype(
            np.float32
        )

    def _show_copies(self, key: Hashable, group: Placed) -> None:
        # A mesh in millimetres would have normals that single precision can't hold.
        size = float(np.abs(group.solid.corners).max())
        fields = {"batched_positions": self._at(group.positions), "batched_wxyzs": group.turns.astype(np.float32)}
        fields["batched_scales"] = (group.scales * size * self._scale).astype(np.float32)
        # The colours of copies are taken as linear, and the light would bleach the planes.
        linear = 255 * (group.colors / 255) ** (6.0 if group.is_ground and not self._scene.mechanism.flat else 2.2)
        fields["batched_colors"] = linear.astype(np.uint8)
        if key in self._handles and len(group.positions) != len(self._sent[key]["batched_positions"]):
            self._handles.pop(key).remove()
        if key in self._handles:
            for field, values in fields.items():
                if not np.allclose(values, self._sent[key][field], rtol=0, atol=1e-6):
                    setattr(self._handles[key], field, values)
                    self._sent[key][field] = values
        elif len(group.positions):
            looks = {"lod": "off", "cast_shadow": not group.is_ground and not self._scene.mechanism.flat}
            looks["receive_shadow"] = group.is_ground
            looks["side"] = "double" if group.solid.two_sided else "front"
            mesh = ((group.solid.vertices / size).astype(np.float32), group.solid.faces)
            self._sent[key] = fields
            self._keep(key, self._api.add_batched_meshes_simple(f"{self._name}/{key}", *mesh, **fields, **looks), group)

    def _show_sheet(self, key: Hashable, group: Placed) -> None:
        vertices = self._at(group.solid.vertices)
        if key in self._handles:
            self._handles[key].vertices = vertices
        else:
            looks = {
                "color": tuple(group.colors[0].tolist()),
                "side": "double",
                "flat_shading": True,
                "receive_shadow": False,
            }
            self._keep(
                key, self._api.add_mesh_simple(f"{self._name}/{key}", vertices, group.solid.faces, **looks), group
            )

    def _keep(self, key: Hashable, handle: Any, group: Placed) -> None:
        self._handles[key], on_drag = handle, self._on_drag
        if on_drag is not None and group.owners.max() >= 0:

            async def dragged(event: Any) -> None:  # a coroutine, so that the events keep their order
                on_drag(event, group.owners if event.instance_index is None else group.owners[[event.instance_index]])

            handle.on_drag(dragged)


def panel_offsets(scene: Scene, count: int, columns: int) -> list[np.ndarray]:
    steps, rows = (
        2.2 * scene.camera.half[:, None] * scene.camera.axes[:2] * SIZE / scene.radius,
        math.ceil(count / columns),
    )
    return [
        (k % columns - (columns - 1) / 2) * steps[0] - (k // columns - (rows - 1) / 2) * steps[1] for k in range(count)
    ]
