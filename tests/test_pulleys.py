"""Ropes and springs over pulleys and through eyelets."""

import numpy as np
import pytest
from mechanisms import G, add_hinge, plane_model
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.assembly.model import assemble_model
from holonom.parts.pulleys import Station, route

METHODS = [
    {"tol": 1e-9},
    {"tol": 1e-9, "coordinates": "joint"},
    {"dt": 1e-3, "method": "moreau-jean", "coordinates": "cartesian"},
    {"dt": 1e-3, "method": "moreau-jean", "coordinates": "joint"},
    {"dt": 1e-3, "method": "stewart-trinkle"},
    {"dt": 1e-3, "method": "xpbd"},
]


def atwood(**pulley):
    model = plane_model()
    model.add_particle("heavy", mass=3, position=[-0.1, -0.5])
    model.add_particle("light", mass=2, position=[0.1, -1.5])
    over = [{"on": "ground", "radius": 0.1, "axis": -1} | pulley]
    model.add_joint("cord", "rope", between=["heavy", "light"], over=over)
    return model


@pytest.fixture(scope="module")
def tackle():
    """From the ceiling, under a free block of 10 kg, and over a fixed pulley to a weight of 6 kg."""
    model = plane_model()
    model.add_body("block", mass=10, inertia=0.1, position=[0.08, -1.7])
    model.add_particle("weight", mass=6, position=[0.26, -0.4])
    over = [
        {"on": "block", "point": [0, 0.2], "radius": 0.08, "axis": 1},
        {"on": "ground", "point": [0.21, 0], "radius": 0.05, "axis": -1},
    ]
    model.add_joint("fall", "rope", between=["ground", "weight"], over=over)
    return model


@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_a_block_and_tackle_obeys_newtons_law(tackle, settings):
    result = hn.simulate(tackle, 0.5, **settings)
    tolerance, tension = 1e-3 if "dt" in settings else 1e-8, 3 * 10 * 6 * G / (10 + 4 * 6)
    rise = (2 * tension / 10 - G) * result["t"] ** 2 / 2
    assert_allclose(result["fall.length"], 3.4 + np.pi * 0.13, atol=tolerance)
    assert_allclose(result["fall.tension"][1:], tension, rtol=tolerance)
    assert_allclose(result["fall.fy"][1:], tension, rtol=tolerance)
    assert_allclose([result["block.y"], result["weight.y"]], [-1.7 + rise, -0.4 - 2 * rise], atol=tolerance)


def test_pulleys_survive_saving_and_can_be_set(tackle, tmp_path):
    hn.save(tackle, tmp_path / "tackle.toml")
    twin = hn.load(tmp_path / "tackle.toml")
    assert twin.joints == tackle.joints
    twin.set("fall.over.1.radius", 0.04)
    assert [pulley.radius for pulley in twin.joints["fall"].over] == [0.08, 0.04]


def test_a_block_hangs_at_rest_in_a_loop_from_the_ceiling():
    model = plane_model()
    model.add_particle("block", mass=2, position=[0.1, -0.8])
    over = [{"on": "block"}]
    model.add_joint("loop", "rope", between=["ground"] * 2, points=[[-0.6, 0], [0.6, 0]], over=over, max_length=2)
    pose = hn.equilibrium(model)
    assert_allclose([pose["block.x"], pose["block.y"], pose["loop.tension"]], [0, -0.8, G / 0.8], atol=1e-9)


@pytest.mark.parametrize("twist", [0, 0.7, np.pi / 2, np.pi])
def test_the_length_over_grooves_that_line_up_is_the_shortest(twist):
    """The second pulley is turned about the span between the two, and the whole is turned in space."""
    about_span = Rotation.from_rotvec([twist, 0, 0]).apply
    turn = Rotation.from_rotvec([0.3, -1.1, 0.5]).apply
    centers = turn([[-0.5, -1, 0], [0, -0.2, 0], about_span([1, -0.1, 0]), about_span([1.3, -0.9, 0])])
    axes, radii = turn([[0, 0, -1], about_span([0, 0, -1])]), (0.2, 0.1)
    pulleys = [
        Station(tuple(c), r, tuple(a)) for c, r, a in zip(centers[1:3].tolist(), radii, axes.tolist(), strict=True)
    ]
    found = route([Station(tuple(centers[0].tolist())), *pulleys, Station(tuple(centers[3].tolist()))])

    def over_one(end, radius):
        """From the top of a pulley about the origin to an end at its right, by search for where the rope leaves."""

        def off_tangent(angle):
            return (np.dot(end, [np.sin(angle[0]), np.cos(angle[0])]) - radius) ** 2

        (angle,) = minimize(off_tangent, [1.0], method="Nelder-Mead", options={"xatol": 1e-12, "fatol": 1e-24}).x
        return radius * angle + np.hypot(end[0] - radius * np.sin(angle), end[1] - radius * np.cos(angle))

    assert found.length == pytest.approx(over_one([0.5, -0.8], 0.2) + 1 + over_one([0.3, -0.8], 0.1), abs=1e-10)


@pytest.mark.parametrize(
    ("pulley", "message"),
    [
        ({"radius": 0.6}, r"joints.cord.over.0: its first end reaches into this pulley"),
        ({"point": [0.3, -1], "axis": 1, "radius": 0.01, "on": "nothing"}, r"over.0.on: there is no body"),
        ({"point": [-0.05, -1], "axis": -1, "radius": 0.01}, r"over.0: it passes this pulley .* reverse"),
        ({"axis": None}, r"over.0: needs axis = 1"),
        ({"radius": -1}, r"over.0.radius: is -1"),
        ({"radiu": 1}, r'there is no key "radiu"'),
    ],
)
def test_a_rope_that_cannot_wrap_is_refused(pulley, message):
    with pytest.raises(hn.InputError, match=message):
        hn.check(atwood(**pulley))


@pytest.mark.parametrize(("left", "axis", "crosses"), [(-0.8, -1, False), (-0.8, 1, True), (0.05, -1, False)])
def test_a_rope_that_crosses_itself_gets_a_warning(left, axis, crosses):
    """The last wraps by more than half a turn, and its ends stop short of each other."""
    model = atwood(axis=axis)
    model.set("heavy.position.x", left)
    model.set("light.position.y", -0.5)
    assert any("over.0: it wraps this pulley by" in text for text in assemble_model(model).warnings) == crosses


@pytest.mark.parametrize("settings", [{}, {"dt": 2e-3}], ids=str)
def test_a_run_stops_when_a_weight_reaches_the_pulley(settings):
    with pytest.raises(hn.SimulationError, match=r"t = 1\.23.*over.0: its second end reaches into this pulley"):
        hn.simulate(atwood(), 2, **settings)


def test_a_run_stops_when_the_rope_leaves_a_pulley():
    model = plane_model()
    model.add_particle("bob", mass=1, position=[-0.5, -1])
    over = [{"on": "ground", "point": [-0.05, -0.5], "radius": 0.05, "axis": -1}]
    model.add_joint("cord", "rope", between=["ground", "bob"], over=over)
    with pytest.raises(hn.SimulationError, match=r"over.0: it passes this pulley without wrapping it") as caught:
        hn.simulate(model, 2)
    assert caught.value.result["bob.x"][-1] == pytest.approx(0, abs=1e-4)


@pytest.fixture(scope="module")
def hanging():
    """A block of 2 kg hangs in a loop of elastic cord, which its travel stretches twice as far."""
    model = plane_model(3)
    model.add_parameter("k", 50)
    model.add_body("block", mass=2, inertia=0.1, position=[0, -1, 0], rpy=[0, np.pi / 2, 0])
    over = [{"on": "block", "radius": 0.1, "axis": [-1, 0, 0]}]
    model.add_spring("cord", between=["ground"] * 2, points=[[-0.1, 0, 0], [0.1, 0, 0]], stiffness="k", over=over)
    return model


def sag(stiffness, t):
    return 2 * G / (4 * stiffness) * (1 - np.cos(np.sqrt(2 * stiffness) * t))


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({"tol": 1e-10}, 1e-8), ({"method": "radau", "tol": 1e-9}, 1e-6), ({"method": "xpbd", "dt": 1e-4}, 1e-3)],
    ids=str,
)
def test_a_block_bobs_on_a_spring_over_a_pulley(hanging, settings, tolerance):
    result = hn.simulate(hanging, 1, **settings)
    assert_allclose(result["block.y"], -1 - sag(50, result["t"]), atol=tolerance)
    assert_allclose(result["cord.length"], 2 + 0.1 * np.pi + 2 * sag(50, result["t"]), atol=2 * tolerance)


def test_a_spring_over_a_pulley_has_its_rest_and_its_sensitivities(hanging):
    assert hn.equilibrium(hanging)["block.y"] == pytest.approx(-1 - 2 * G / 200)
    found = hn.sensitivity(hanging, ["k"], 1, columns=["block.y"])
    t = found["t"]
    assert_allclose(found["block.y", "k"], (sag(50 - 1e-4, t) - sag(50 + 1e-4, t)) / 2e-4, atol=1e-7)


def winch(dimensions, turns):
    """The hinge is written from the drum to the ground, so that its position runs against the drum's turn."""
    model = plane_model(dimensions)
    model.add_body("drum", mass=1, inertia=0.005)
    model.add_particle("weight", mass=2, position=[0.05, -0.4, 0][:dimensions])
    add_hinge(model, "axle", ["drum", "ground"], (0, 0))
    drum = {"on": "drum", "radius": 0.05, "axis": -1 if dimensions == 2 else [0, 0, -1], "turns": turns}
    model.add_joint("cord", "rope", between=["drum", "weight"], over=[drum])
    return model


@pytest.mark.parametrize(("dimensions", "coordinates"), [(2, "joint"), (3, "cartesian")])
def test_a_weight_unwinds_a_drum_until_the_last_turn_runs_off(dimensions, coordinates):
    with pytest.raises(hn.SimulationError, match=r"cord.over.0: the last turn runs off") as caught:
        hn.simulate(winch(dimensions, turns=5), 1, coordinates=coordinates)
    result = caught.value.result
    assert_allclose(result["weight.y"], -0.4 - G / 2 * result["t"] ** 2 / 2, atol=1e-7)
    assert_allclose(result["cord.length"], 0.4 + 0.5 * np.pi, atol=1e-7)
    assert_allclose(result["axle.fy"], -2 * G, atol=1e-6)
    assert result["axle.position"][-1] == pytest.approx(10 * np.pi)
