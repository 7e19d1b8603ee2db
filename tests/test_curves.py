"""The curve joint."""

import numpy as np
import pytest
from mechanisms import G, add_hinge, plane_model
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.interpolate import CubicSpline

import holonom as hn
from holonom.parts.joints.track import Track

A, ROLLED = 0.2, np.linspace(-2.4, 2.4, 193)
CYCLOID = A * np.column_stack([ROLLED + np.sin(ROLLED), 1 - np.cos(ROLLED)])
RATE, START = np.sqrt(G / (4 * A)), 4 * A * np.sin(ROLLED[32] / 2)
EIGHT = np.array([[0, 0, 0], [1, 0.5, 0.2], [1.2, -0.4, 0], [0.05, 0, 0.02], [-1, 0.6, -0.3], [-0.9, -0.5, 0]])


def bead_on(points, at, **keys):
    model = plane_model(len(at))
    model.add_particle("bead", mass=0.1, position=at)
    model.add_joint("wire", "curve", between=["ground", "bead"], through=points, **keys)
    return model


@pytest.fixture(scope="module")
def huygens():
    return bead_on(CYCLOID, CYCLOID[32])


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"tol": 1e-10}, 1e-6),
        ({"method": "radau", "tol": 1e-8}, 1e-5),
        ({"method": "rattle", "dt": 1e-3}, 2e-5),
        ({"method": "moreau-jean", "dt": 1e-3, "coordinates": "joint"}, 5e-3),
    ],
    ids=str,
)
def test_a_bead_on_a_cycloid_is_harmonic_in_its_arc_length(huygens, settings, tolerance):
    result = hn.simulate(huygens, 1.5, **settings)
    arc, speed = START * np.cos(RATE * result["t"]), -START * RATE * np.sin(RATE * result["t"])
    slope = np.arcsin(arc / (4 * A))
    push = 0.1 * (G * np.cos(slope) + speed**2 / (4 * A * np.cos(slope)))
    assert_allclose(result["wire.position"], arc - START, atol=tolerance)
    assert_allclose([result["wire.fy"], result["wire.load"]], [push * np.cos(slope), push], atol=200 * tolerance)


def test_it_comes_to_rest_at_the_bottom_and_has_huygens_frequency(huygens):
    pose = hn.equilibrium(huygens)
    assert pose["wire.position"] == pytest.approx(-START)
    assert_allclose(abs(np.linalg.eigvals(hn.linearize(huygens, about=pose).A)), RATE, rtol=1e-4)


def test_its_zero_moves_with_a_start_that_is_varied():
    model = bead_on([[-1, 0.75], [0, 0], [3, -2.25]], [0.4, -0.3])
    found = hn.sensitivity(model, ["bead.position.x"], 0.3, columns=["wire.position", "bead.x"])
    assert_allclose(found["wire.position"], 0.3 * G * found["t"] ** 2, atol=1e-9)
    assert_allclose(found["wire.position", "bead.position.x"], 0, atol=1e-7)
    assert_allclose(found["bead.x", "bead.position.x"], 0.64, atol=1e-7)


def periodic_spline(points):
    loop = np.vstack([points, points[0]])
    return CubicSpline(np.r_[0, np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1))], loop, bc_type="periodic")


def test_a_track_has_the_arc_length_of_scipys_spline():
    spline, track = periodic_spline(EIGHT), Track(EIGHT, closed=True)
    for u in np.linspace(0.1, spline.x[-1] - 0.1, 9):
        arc = quad(lambda x: np.linalg.norm(spline(x, 1)), 0, u, points=spline.x[spline.x < u], epsabs=1e-12)[0]
        foot = track.nearest(tuple(spline(u).tolist()))
        assert_allclose([*foot.point, foot.arc], [*spline(u), arc], atol=1e-10)


def test_a_bead_runs_laps_of_a_figure_of_eight_in_space():
    model = bead_on(EIGHT, EIGHT[1], closed=True, position=4.0, velocity=6.0)
    model.gravity = [0, 0, 0]
    result = hn.simulate(model, 3, tol=1e-10)
    assert result["wire.position"][-1] > 2 * Track(EIGHT, closed=True).length
    assert_allclose(result["wire.position"], 4 + 6 * result["t"], atol=1e-6)


def test_a_slot_in_a_turning_disc_flings_out_a_pin():
    model = hn.Model(dimensions=2)
    model.add_body("disc", mass=1, inertia=1, center_of_mass=[0.1, 0.2], angle=np.pi / 2)
    model.add_body("pin", mass=1, inertia=0.1, position=[0, 0.1])
    add_hinge(model, "axle", ["ground", "disc"], (0, 0), motion="3 * t")
    rough = {"bearing": {"friction": 0.75}, "velocity": 0.15}
    model.add_joint("slot", "curve", between=["disc", "pin"], through=[[0, 0], [1, 0]], **rough)
    # r'' = ω² r − 2 μ ω r', which grows at ω / 2 for μ = 3 / 4.
    with pytest.raises(hn.SimulationError, match=r"joints.slot: its point runs off the curve at the last") as caught:
        hn.simulate(model, 2)
    result = caught.value.result
    assert_allclose(result["slot.position"], 0.1 * np.exp(1.5 * result["t"]) - 0.1, atol=1e-7)


def test_a_curve_survives_saving_and_moves_with_its_assembly(huygens, tmp_path):
    hn.save(huygens, tmp_path / "wire.toml")
    model = plane_model()
    model.add_assembly("part", file=tmp_path / "wire.toml", position=[2, 1])
    pose = hn.equilibrium(model)
    assert_allclose([pose["part.bead.x"], pose["part.bead.y"], pose["part.wire.position"]], [2, 1, -START], atol=1e-6)


@pytest.mark.parametrize(
    ("points", "keys", "message"),
    [
        ([[0, 0], [1, 0], [1, 0], [2, 1]], {}, r"wire.through: points 2 and 3 are the same"),
        ([[0, 0], [1, 0], [1, 1], [0, 0]], {"closed": True}, r"remove the last"),
        ([[0, 0], [1, 0], [0.3, 0]], {}, r"turns back on itself"),
        ([[0, 0]], {}, r"at least two points"),
        ([[0, 0], [1, 0, 0]], {}, r"needs 2 entries"),
        ([[0, 0], ["L", 0]], {}, r"can't use parameters"),
        ([[0, 0], ["1 kg", 0]], {}, r"is in m"),
        ([[0, 0], [1, 0]], {"axis": [1, 0]}, r"the type curve has no axis"),
        ([[0, 0], [1, 0]], {"position": 2}, r"runs off the curve at the last point"),
    ],
)
def test_what_is_no_curve_is_refused(points, keys, message):
    with pytest.raises(hn.InputError, match=message):
        hn.check(bead_on(points, [0, 0], **keys))


@pytest.mark.parametrize(("friction", "stands"), [(0.41, False), (0.42, True)])
def test_a_ladder_at_45_degrees_stands_on_two_rough_guides_from_tan_22_5_degrees(friction, stands):
    model = plane_model()
    model.add_body("ladder", mass=1, inertia=1 / 6, position=[0.5, 0.5])
    for name, at in (("floor", [1, 0]), ("wall", [0, 1])):
        keys = {"at": at, "through": np.outer([-3, 3], at), "bearing": {"friction": friction}}
        model.add_joint(name, "curve", between=["ground", "ladder"], **keys)
    assert (hn.simulate(model, 0.5)["floor.position"][-1] < 1e-8) == stands
