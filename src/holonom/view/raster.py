"""Pictures with no display and no GPU: triangles into a depth buffer."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.view.geometry import matrices, unit
from holonom.view.pieces import Placed
from holonom.view.scene import Camera
from holonom.view.solids import Solid

SOLID, SHADOW = 0, 1
_LIGHT = unit(np.array([-0.35, 0.65, 0.68]))  # in the camera's axes
_SHADE = 0xBCB4B0 - 0x1000000  # what a shadow leaves on a plane, as opaque RGBA
_WHITE = -1
_NEARER = 1 + 1e-7  # of two faces in one plane the first drawn shows, where rounding would speckle them


class Canvas(Function):
    """Called with corners of (x, y, nearness, red, green, blue) in pixels, it draws `copies` of the faces."""

    width: int
    height: int
    pixels: Ints
    nearness: Floats
    faces: Ints
    count: int
    corners: int
    copies: int
    mode: int


@kernel
def fill_triangle(c: Canvas, a: Floats, b: Floats, d: Floats) -> None:
    area = (b[0] - a[0]) * (d[1] - a[1]) - (b[1] - a[1]) * (d[0] - a[0])
    if not (1e-12 < abs(area) < 1e14 and a[2] > 0 and b[2] > 0 and d[2] > 0):
        return
    left, right = max(min(a[0], b[0], d[0]), 0.0), min(max(a[0], b[0], d[0]), c.width - 1.0)
    top, bottom = max(min(a[1], b[1], d[1]), 0.0), min(max(a[1], b[1], d[1]), c.height - 1.0)
    if left > right or top > bottom:
        return
    ux, uy, vx, vy = (d[1] - a[1]) / area, (a[0] - d[0]) / area, (a[1] - b[1]) / area, (b[0] - a[0]) / area
    for row in range(int(top), int(bottom) + 1):
        for column in range(int(left), int(right) + 1):
            u, v = ux * (column - a[0]) + uy * (row - a[1]), vx * (column - a[0]) + vy * (row - a[1])
            if u < -1e-9 or v < -1e-9 or u + v > 1 + 1e-9:
                continue
            at, near = row * c.width + column, a[2] + u * (b[2] - a[2]) + v * (d[2] - a[2])
            if c.mode == SHADOW:
                c.pixels[at] = _SHADE if abs(near - c.nearness[at]) < 1e-6 * near else c.pixels[at]
            elif near > c.nearness[at] * _NEARER:
                color = -0x1000000
                for k in range(3, 6):
                    color |= int(a[k] + u * (b[k] - a[k]) + v * (d[k] - a[k])) << (8 * (k - 3))
                c.pixels[at], c.nearness[at] = color, near


@kernel
def fill_triangles(c: Canvas, _t: float, corners: Floats, _out: Floats) -> int:
    for copy in range(c.copies):
        own = shifted(corners, 6 * c.corners * copy)
        for i in range(0, 3 * c.count, 3):
            a, b, d = shifted(own, 6 * c.faces[i]), shifted(own, 6 * c.faces[i + 1]), shifted(own, 6 * c.faces[i + 2])
            fill_triangle(c, a, b, d)
    return 0


def render(groups: Sequence[Placed], camera: Camera, size: tuple[int, int], shadows: bool) -> np.ndarray:
    """RGBA pixels. The planes come first among the groups, and shadows fall on the first of them."""
    (width, height), distance = size, camera.distance(size[0] / size[1])
    canvas = Canvas(code=compiled(fill_triangles), width=width, height=height)
    canvas.pixels, canvas.nearness = np.full(width * height, _WHITE, np.int32), np.zeros(width * height)
    eye, focal = camera.target + distance * camera.axes[2], height / 2 / math.tan(camera.fov / 2)

    def draw(solid: Solid, points: np.ndarray, colors: np.ndarray | None) -> None:
        corners = np.zeros((*points.shape[:2], 6))
        with np.errstate(all="ignore"):
            corners[..., 2] = np.where(points[..., 2] < -0.02, -1 / points[..., 2], -1)
            corners[..., :2] = points[..., :2] * corners[..., 2:3] * [focal, -focal] + [width / 2, height / 2]
        corners[..., 3:] = 0 if colors is None else colors
        canvas.faces, canvas.count, canvas.mode = solid.faces, len(solid.faces), SHADOW if colors is None else SOLID
        canvas.copies, canvas.corners = points.shape[:2]
        canvas(0.0, corners)

    floor = None
    for group in groups:
        axes, centers = matrices(group.turns) @ camera.axes.T, (group.positions - eye) @ camera.axes.T / distance
        points = group.solid.vertices @ (axes * (group.scales[:, :, None] / distance)) + centers[:, None]
        if group.is_ground:
            if axes[0, 2] @ centers[0] < 0:
                floor = floor or (centers[0], axes[0, 2])
                draw(group.solid, points, group.colors[:, None])
            continue
        normals = unit(_normals(group.solid) @ (axes / (unit(group.scales)[:, :, None] + 1e-30)))
        two_sided = group.solid.two_sided or len(group.owners) > len(group.positions)
        draw(group.solid, points, _lit(normals, group.colors[:, None], two_sided))
        if floor and shadows:
            ray, heights = floor[1] + 0.45 * _LIGHT, np.maximum((points - floor[0]) @ floor[1], 0)
            draw(group.solid, points - ray * (heights / (ray @ floor[1]))[..., None], None)
    return canvas.pixels.view(np.uint8).reshape(height, width, 4)


@lru_cache(maxsize=128)
def _normals(solid: Solid) -> np.ndarray:
    return solid.normals()


def _lit(normals: np.ndarray, colors: np.ndarray, two_sided: bool) -> np.ndarray:
    normals = normals * np.sign(normals[..., 2:]) if two_sided else normals
    facing, glint = np.maximum(normals @ _LIGHT, 0), np.maximum(normals @ unit(_LIGHT + np.eye(3)[2]), 0) ** 30
    light = 0.5 + 0.5 * facing + 0.14 * np.abs(normals[..., 2])
    return np.clip(np.nan_to_num(colors * light[..., None] + 45 * glint[..., None]), 0.5, 254.5)
