"""The depth buffer."""

import numpy as np
import pytest

from holonom.codegen.kernels import compiled
from holonom.view.raster import SOLID, Canvas, fill_triangles


@pytest.mark.parametrize(("lead", "red"), [(1e-12, 10), (1e-4, 200)])
def test_a_later_face_shows_only_if_it_is_nearer_than_rounding(lead, red):
    canvas = Canvas(code=compiled(fill_triangles), width=8, height=8, count=1, corners=3, copies=2, mode=SOLID)
    canvas.pixels, canvas.nearness, canvas.faces = np.zeros(64, np.int32), np.zeros(64), np.arange(3, dtype=np.int32)
    corners = np.zeros((2, 3, 6))
    corners[..., :2] = [[-1, -1], [30, -1], [-1, 30]]
    corners[0, :, 2:4] = [1, 10.5]
    corners[1, :, 2:4] = [1 + lead, 200.5]
    canvas(0.0, corners)
    assert set(canvas.pixels & 0xFF) == {red}
