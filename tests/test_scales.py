"""The same mechanism at any size, weight and place gives the same scaled motion, with default settings."""

import numpy as np
import pytest
from mechanisms import G

import holonom as hn


def linkage(dimensions, size, mass, time, away, ratio):
    """A four-bar with a spring, and a bob that hangs from its coupler."""
    more = [0] * (dimensions - 2)
    model = hn.Model(dimensions=dimensions, gravity=[0, -G * size / time**2, *more])

    def at(x, y):
        return [(x + away) * size, (y - away) * size, *more]

    for name, x, y, share in (("crank", 0, -0.5, 1), ("coupler", 0.6, -1, ratio), ("rocker", 1.1, -0.5, 1)):
        shape = {"type": "box", "size": [0.2 * size] * dimensions}
        model.add_body(name, mass=mass * share, shape=shape, position=at(x, y))
    ends = (
        ("ground", "crank", 0, 0),
        ("crank", "coupler", 0.5, -1),
        ("coupler", "rocker", 1.3, -0.8),
        ("ground", "rocker", 1, 0),
    )
    for k, (first, second, x, y) in enumerate(ends):
        model.add_joint(f"j{k}", "revolute", between=[first, second], at=at(x, y), axis=[0, 0, 1])
    model.set("j0.position", 0.2)
    model.add_particle("bob", mass=mass, position=at(0.9, -1.5))
    model.add_spring("spring", between=["coupler", "bob"], stiffness=40 * mass / time**2)
    return model


def toppling(dimensions, size, mass, time, away, ratio):
    """A box that lands askew on another, slides and settles."""
    more = [0] * (dimensions - 2)
    model = hn.Model(dimensions=dimensions, gravity=[0, -G * size / time**2, *more])
    for name, y, share, speed in (("base", 0.25, 1, 0), ("bob", 0.9, ratio, 0.5)):
        keys = {"position": [away * size, (y - away) * size, *more], "velocity": [speed * size / time, 0, *more]}
        model.add_body(
            name, mass=mass * share, shape={"type": "box", "size": [size, 0.5 * size, size][:dimensions]}, **keys
        )
    model.add_plane("floor", normal=[0, 1, *more], point=[0, -away * size, *more])
    model.set_contact(friction=0.05, restitution=0)
    return model


def scaled_motion(make, dimensions, size=1, mass=1, time=1, away=0, ratio=1, **keys):
    result = hn.simulate(
        make(dimensions, size, mass, time, away, ratio), time, every=time / 10, columns=["bob.x", "bob.y"], **keys
    )
    return np.array([result["bob.x"] / size - away, result["bob.y"] / size + away])


CHANGES = {
    "micrometres": {"size": 1e-6, "mass": 1e-15, "time": 1e-3},
    "micrometres, slowly": {"size": 1e-6},
    "kilometres": {"size": 1e3, "mass": 1e12, "time": 30},
    "far away": {"away": 1e6},
}


@pytest.mark.parametrize("make, ratio", [(linkage, 1), (linkage, 1e6), (toppling, 1), (toppling, 1e4)])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_scaled_motion_is_the_same(make, dimensions, ratio):
    plain = scaled_motion(make, dimensions, ratio=ratio)
    for name, change in CHANGES.items():
        np.testing.assert_allclose(scaled_motion(make, dimensions, ratio=ratio, **change), plain, 0, 1e-6, err_msg=name)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_box_lands_on_one_a_million_times_lighter_as_on_one_a_hundred_times_lighter(dimensions):
    """In both, the lower box is pressed too hard to slide."""
    light, lighter = (scaled_motion(toppling, dimensions, ratio=ratio, dt=4e-3) for ratio in (1e2, 1e6))
    np.testing.assert_allclose(lighter, light, rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The energy balance")  # XPBD loses energy, at any scale
@pytest.mark.parametrize("method", ["radau", "bdf", "rk4", "generalized-alpha", "rattle", "xpbd", "moreau-jean"])
@pytest.mark.parametrize("change", CHANGES)
def test_under_each_family(change, method):
    def run(**keys):
        step = {} if method in ("radau", "bdf") else {"dt": 1e-3 * keys.get("time", 1)}
        return scaled_motion(linkage, 2, method=method, **step, **keys)

    np.testing.assert_allclose(run(**CHANGES[change]), run(), rtol=0, atol=1e-6)
