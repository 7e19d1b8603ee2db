"""Sensitivities through each pair of features that has a formula. One that fell back on differences would warn."""

import math

import numpy as np
import pytest
from mechanisms import G

import holonom as hn

BALL = {"type": "sphere", "radius": 0.1}
TABLE = {"type": "box", "size": [2, 2, 0.2]}
ROLLER = {"type": "cylinder", "radius": 0.1, "length": 0.3}
# The fixed shape, or None for a plane; the falling shape; and its pose.
DROPS = {
    "ball on a face": (TABLE, BALL, {"position": [0.1, 0.2, 0.5]}),
    "ball on a ball": (BALL, BALL, {"position": [0.03, 0.02, 0.5]}),
    "ball on a corner": (TABLE, BALL, {"position": [1.03, -1.02, 0.5]}),
    "corner on a face": (TABLE, {"type": "box", "size": [0.2] * 3}, {"position": [0, 0, 0.55], "rpy": [0.7, 0.55, 0]}),
    "end on a face": (TABLE, ROLLER | {"type": "capsule"}, {"position": [0, 0, 0.65], "rpy": [math.pi - 0.2, 0, 0]}),
    "rim on a plane": (None, ROLLER, {"position": [0, 0, 0.48], "rpy": [0.5, 0, 0]}),
    "rim on a face": (TABLE, ROLLER, {"position": [0, 0, 0.58], "rpy": [0.5, 0, 0]}),
    "ball on a corner in 2D": ({"type": "box", "size": [2, 0.2]}, BALL, {"position": [-1.03, 0.5]}),
}


def dropped(name, restitution=0.6):
    fixed, falling, pose = DROPS[name]
    size = len(pose["position"])
    model = hn.Model(dimensions=size, gravity=[0, 0, -G][-size:])
    model.set_contact(restitution=restitution)
    model.add_body("part", mass=1, shape=falling, **pose)
    if fixed is None:
        model.add_plane("floor", normal=[0, 0, 1])
    else:
        model.add_body("base", mass=1, shape=fixed)
        model.add_joint("mount", "fixed", between=["ground", "base"], at=[0] * size)
    return model


@pytest.mark.parametrize("name", DROPS)
def test_a_bounce_is_differentiated_at_the_features_that_touch(name):
    columns, step = ["part.x", "part.y", "energy.total"], 1e-4
    found = hn.sensitivity(dropped(name), "contact.restitution", 0.3, columns=columns)
    more, less = (hn.simulate(dropped(name, 0.6 + change), 0.3, columns=columns) for change in (step, -step))
    expected = [(more[column][-1] - less[column][-1]) / (2 * step) for column in columns]
    assert abs(expected[-1]) > 0.1
    slopes = [found[column, "contact.restitution"][-1] for column in columns]
    np.testing.assert_allclose(slopes, expected, rtol=1e-4, atol=1e-5)
