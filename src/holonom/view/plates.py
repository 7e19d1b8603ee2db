"""The mesh of a polygon: a plate of unit thickness about z = 0, at the polygon's own size."""

from functools import lru_cache

import numpy as np

from holonom.parts.shapes.kind import Geometry
from holonom.parts.shapes.outline import flattened
from holonom.view.solids import Solid, joined


@lru_cache(maxsize=64)
def plate(geometry: Geometry) -> Solid:
    import shapely

    outer, *holes = (flattened(outline, geometry.smooth)[0] for outline in geometry.outlines)
    area = shapely.orient_polygons(shapely.Polygon(outer, holes))
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(area)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    faces = np.arange(len(corners)).reshape(-1, 3)
    walls = [_wall(shapely.get_coordinates(ring)) for ring in shapely.get_rings(area)]
    return joined(Solid(_at(corners, 0.5), faces), Solid(_at(corners, -0.5), faces[:, ::-1]), *walls)


def _at(points: np.ndarray, z: float) -> np.ndarray:
    return np.column_stack([points, np.full(len(points), z)])


def _wall(ring: np.ndarray) -> Solid:
    """Along a closed chain that has the solid on its left."""
    start, end = ring[:-1], ring[1:]
    quads = np.stack([_at(start, -0.5), _at(end, -0.5), _at(end, 0.5), _at(start, 0.5)], axis=1)
    faces = 4 * np.arange(len(start))[:, None] + [0, 1, 2, 0, 2, 3]
    return Solid(quads.reshape(-1, 3), faces.reshape(-1, 3))
