"""The triangles of a mesh or a height field, from its `Geometry` in numbers, which can also serve as a key."""

import numpy as np

from holonom.parts.shapes.convex_pieces import split
from holonom.parts.shapes.height_files import read_heights
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.shapes.mesh_files import mesh_file
from holonom.parts.shapes.surface import Triangles, hull_of


def triangles_of(geometry: Geometry) -> Triangles:
    """Scaled and in metres, with no doubled vertex and no doubled or empty face. `convex` is not applied."""
    if geometry.primitive is Primitive.HEIGHTS:
        return _grid(heights_of(geometry), *geometry.half_edges)
    if geometry.vertices:
        return hull_of(np.array(geometry.vertices))
    mesh = mesh_file(geometry.file)
    surface = mesh.surface if geometry.piece is None else split(mesh).pieces[geometry.piece]
    return surface.scaled(geometry.scale)


def is_convex(geometry: Geometry) -> bool:
    """Whether it collides as the hull of its vertices: because it says so, or because it is that hull."""
    if geometry.primitive is Primitive.HEIGHTS:
        return False
    return geometry.convex or mesh_file(geometry.file).is_convex


def heights_of(geometry: Geometry) -> np.ndarray:
    """(rows, columns) in m. The first row lies at the least y, and the first column at the least x."""
    heights = read_heights(geometry.file) if geometry.file else np.array(geometry.heights)
    return heights * geometry.scale[2]


def heights_at(geometry: Geometry, places: np.ndarray) -> np.ndarray:
    """Of a height field's triangles, at (places, 2) in its own axes. Beside it they are −∞."""
    heights, halves = heights_of(geometry), np.array(geometry.half_edges)
    cells = np.array(heights.shape[::-1]) - 1
    in_cells = np.clip((places / halves + 1) / 2, 0, 1) * cells
    corner = np.minimum(in_cells.astype(int), cells - 1)
    (column, row), (x, y) = corner.T, (in_cells - corner).T
    off_diagonal = np.where(x > y, heights[row, column + 1], heights[row + 1, column])
    on_diagonal = (1 - np.maximum(x, y)) * heights[row, column] + np.minimum(x, y) * heights[row + 1, column + 1]
    return np.where((np.abs(places) <= halves).all(axis=1), on_diagonal + np.abs(x - y) * off_diagonal, -np.inf)


def _grid(heights: np.ndarray, half_x: float, half_y: float) -> Triangles:
    """Vertices and cells go row by row. Each cell is cut along the diagonal that rises in both x and y."""
    rows, columns = heights.shape
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = corner + np.array([0, 1, columns + 1, 0, columns + 1, columns])
    return Triangles(np.column_stack([x.ravel(), y.ravel(), heights.ravel()]), faces.reshape(-1, 3))
