"""Compliant contact against Hertz, Hunt and Crossley, and statics, under every method and in the analyses."""

import numpy as np
import pytest
import trimesh
from scipy.optimize import brentq
from scipy.special import beta

import holonom as hn
from holonom.methods.catalogue import METHODS

G = 9.81
BALL = {"type": "sphere", "radius": 0.01}
REDUCED = 0.03 * 0.11 / 0.14
DEPTH = (5 * REDUCED * 2**2 / (4 * 1.2e10)) ** 0.4  # of Hertz's impact at 2 m/s


def two_balls(apart=1e-4, **law):
    model = hn.Model(parameters={"k": 1.2e10})
    model.add_body("striker", mass=0.03, shape=BALL, velocity=[2, 0, 0])
    model.add_body("target", mass=0.11, shape=BALL, position=[0.02 + apart, 0, 0])
    model.set_contact(pairs=[{"name": "blow", "between": ["striker", "target"], "stiffness": "k", **law}])
    return model


def rebound(speed, dissipation):
    """u − ln(1 + u) is the same for u = c δ' going in and coming out."""
    before = dissipation * speed - np.log1p(dissipation * speed)
    return brentq(lambda v: -dissipation * v - np.log1p(-dissipation * v) - before, 0, speed, xtol=1e-14)


def test_hertz_impact():
    model = two_balls()
    model.add_event("touching", when="target.x - striker.x - 0.02")
    model.add_event("deepest", when="target.vx - striker.vx")
    result = hn.simulate(model, 2e-4, tol=1e-11)
    deepest, peak = result.events["deepest"], 1.2e10 * DEPTH**1.5
    assert result.summary.method == "dop853"
    assert np.ptp(result.events["touching"]["t"]) == pytest.approx(0.8 * beta(0.4, 0.5) * DEPTH / 2, abs=5e-10)
    assert deepest["blow.gap"][0] == pytest.approx(-DEPTH, rel=1e-5)
    forces = [deepest[name][0] for name in ("blow.normal", "blow.fx", "target.contact_fx", "striker.contact_fx")]
    assert forces == pytest.approx([peak, peak, peak, -peak], rel=1e-5)
    assert result["energy.total"] == pytest.approx(0.06, rel=1e-7)
    assert list(result.contact_events["kind"]) == ["impact", "lift-off"]
    assert result.contact_events["t"] == pytest.approx(result.events["touching"]["t"], abs=1e-12)
    assert result.contact_events["speed"][0] == pytest.approx(2)


def test_shapes_that_start_in_touch_have_their_events():
    events = hn.simulate(two_balls(apart=-1e-17), 2e-4).contact_events
    assert list(events["kind"]) == ["impact", "lift-off"]
    assert events["impulse"] == pytest.approx([4 * REDUCED, 0])
    pressed = two_balls(apart=-DEPTH)
    pressed.set("striker.velocity.x", 0)
    events = hn.simulate(pressed, 2e-4).contact_events
    assert list(events["kind"]) == ["lift-off"]
    assert events["t"] == pytest.approx(0.4 * beta(0.4, 0.5) * DEPTH / 2)


def test_a_box_that_rocks_has_an_impact_on_its_other_edge():
    model = hn.Model(gravity=[0, 0, -G])
    model.add_plane("floor", normal=[0, 0, 1])
    height = 0.05 * np.sin(0.2) + 0.15 * np.cos(0.2)
    block = {"type": "box", "size": [0.1, 0.1, 0.3]}
    model.add_body("box", mass=1, shape=block, position=[0, 0, height], rpy=[0, 0.2, 0])
    model.set_contact(stiffness=1e9, dissipation=200, friction=0.8)
    events = hn.simulate(model, 0.3, method="dop853", tol=1e-7).contact_events
    spin = np.sqrt(2 * G * (height - 0.15) / ((0.1**2 + 0.3**2) / 3))
    assert list(events["kind"]) == ["impact"]
    assert events["speed"] == pytest.approx(0.1 * spin, rel=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_hunt_and_crossley(method):
    is_exact = METHODS[method].adaptive
    result = hn.simulate(two_balls(dissipation=0.2), 2e-4, method=method, dt=None if is_exact else 2e-8)
    out, error = rebound(2, 0.2), 1e-5 if is_exact else 5e-3
    assert result["target.vx"][-1] - result["striker.vx"][-1] == pytest.approx(out, rel=error)
    assert result.summary.damper_work == pytest.approx(REDUCED * (out**2 - 4) / 2, rel=4 * error)
    assert result.contact_events["impulse"] == pytest.approx([REDUCED * (2 + out), 0], rel=error)


@pytest.mark.parametrize(
    "settings", [{}, {"coordinates": "joint"}, {"method": "radau"}, {"method": "bdf"}, {"method": "event-driven"}]
)
def test_no_step_passes_over_a_brief_contact(settings):
    head_on = hn.simulate(two_balls(apart=100), 100, **settings)
    assert head_on["target.vx"][-1] == pytest.approx(0.12 / 0.14, rel=1e-5)
    near, far = two_balls(), two_balls()
    for model, x in ((near, 0.001), (far, 30)):
        model.set("target.position", [x, 0.02 - 2e-6, 0])
    graze = hn.simulate(near, 1e-3, tol=1e-11)["target.vy"][-1]
    assert graze > 1e-3
    assert hn.simulate(far, 40, **settings)["target.vy"][-1] == pytest.approx(graze, rel=2e-3)


def test_a_long_step_does_not_sink_unfelt_into_a_floor():
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_plane("floor", normal=[0, 1])
    model.add_particle("bead", mass=0.1, position=[0, 0.3])
    model.set_contact(stiffness=1e8)
    assert hn.simulate(model, 40, tol=1e-7)["energy.total"] == pytest.approx(0.03 * G, rel=1e-3)


def test_a_ball_skids_off_a_floor_and_then_rolls():
    model = hn.Model()
    model.add_plane("floor", normal=[0, 0, 1])
    model.add_body("ball", mass=0.5, shape={"type": "sphere", "radius": 0.04}, position=[0, 0, 0.041])
    model.set("ball.velocity", [3, 4, -1.5])
    model.set_contact(stiffness=1e6, exponent=1, dissipation=0.4, friction=0.1)
    result = hn.simulate(model, 0.01, tol=1e-10)
    out = rebound(1.5, 0.4)
    along = 5 - 0.1 * (1.5 + out)
    assert [result[f"ball.v{k}"][-1] for k in "xyz"] == pytest.approx([0.6 * along, 0.8 * along, out], abs=5e-6)
    model.gravity = [0, 0, -G]
    model.set("contact.dissipation", 20)
    result = hn.simulate(model, 3, tol=1e-7)
    assert result["ball.vx"][-1] == pytest.approx(3 * 5 / 7, rel=1e-5)
    assert result["floor.fz"][-1] == pytest.approx(0.5 * G, rel=1e-5)


def stack(shape):
    model = hn.Model(gravity=[0, 0, -G])
    model.add_plane("floor", normal=[0, 0, 1])
    model.add_body("low", mass=3, shape=shape, position=[0, 0, 0.0501])
    model.add_body(
        "top", mass=1, shape={"type": "box", "size": [0.1, 0.1, 0.1]}, position=[0, 0, 0.1505], rpy=[0, 0, 0.3]
    )
    model.set_contact(
        stiffness=1e7, dissipation=30, friction=0.5, pairs=[{"name": "base", "between": ["floor", "low"]}]
    )
    return model


@pytest.mark.parametrize("kind", ["box", "mesh"])
def test_boxes_and_meshes_rest_at_the_depth_that_bears_them(kind, tmp_path):
    trimesh.creation.box([0.3, 0.2, 0.1]).export(file := tmp_path / "slab.stl")
    model = stack({"type": "box", "size": [0.3, 0.2, 0.1]} if kind == "box" else {"type": "mesh", "file": str(file)})
    result = hn.simulate(model, 1, tol=1e-7)
    # With no friction, the top box would slide off the tilt that it gives the lower.
    with pytest.warns(hn.HolonomWarning, match="holds nothing at rest"):
        pose = hn.equilibrium(model)
    for last in (pose, {name: result[name][-1] for name in pose}):
        assert last["base.normal"] == pytest.approx(4 * G, rel=1e-5)
        assert last["base.gap"] == pytest.approx(-((4 * G / 1e7) ** (2 / 3)), rel=1e-5)
        assert last["top.contact_fz"] == pytest.approx(G, rel=1e-5)


def test_a_tilted_box_topples_to_its_equilibrium():
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_plane("floor", normal=[0, 1])
    model.add_body("box", mass=2, shape={"type": "box", "size": [0.2, 0.1]}, position=[0, 0.5], angle=0.5)
    model.set_contact(stiffness=1e10)
    pose = hn.equilibrium(model)
    assert pose.stability == "neutral"
    assert [pose["box.angle"], pose["box.y"]] == pytest.approx([0, 0.05 - (2 * G / 1e10) ** (2 / 3)], abs=1e-11)


def lever():
    """An arm of 2 kg that rests with a ball at its tip on a floor, 0.4 m from its pivot and 0.2 m from its centre."""
    model = hn.Model(dimensions=2, gravity=[0, -G], parameters={"k": 1e6})
    model.add_plane("floor", normal=[0, 1], point=[0, -0.01])
    model.add_body("arm", mass=2, inertia=0.02, shape=BALL | {"position": [0.2, 0]}, position=[0.2, 0])
    model.add_joint("pivot", type="revolute", between=["ground", "arm"], at=[0, 0])
    model.set_contact(pairs=[{"name": "tip", "between": ["floor", "arm"], "stiffness": "k", "dissipation": 10}])
    return model


@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
@pytest.mark.parametrize("method", ["dop853", "event-driven"])
def test_reactions_beside_a_hard_pair(coordinates, method):
    model = lever()
    if method == "event-driven":
        model.add_body("shelf", mass=0.5, shape={"type": "box", "size": [0.04, 0.02]}, position=[0.4, 0.021])
        model.add_joint("guide", type="prismatic", between=["ground", "shelf"], at=[0.4, 0], axis=[0, 1])
    result = hn.simulate(model, 1.5, coordinates=coordinates, tol=1e-8)
    assert result.summary.method == method
    load = G + (0.5 * G if method == "event-driven" else 0)
    assert result["tip.normal"][-1] == pytest.approx(load, rel=1e-3)
    assert result["pivot.fy"][-1] == pytest.approx(G, rel=1e-3)


def test_linear_model_about_a_compliant_rest():
    model = lever()
    pose = hn.equilibrium(model)
    depth = (G / 1e6) ** (2 / 3)
    assert [pose["tip.gap"], pose["pivot.fy"]] == pytest.approx([-depth, G], rel=1e-9)
    with pytest.warns(hn.HolonomWarning, match="central differences"):
        linear = hn.linearize(model, ["k"], ["tip.normal"], about=pose)
    lightness = (0.16 - depth**2) / 0.1
    assert linear.steady
    assert linear.A[1] == pytest.approx([-1.5 * G / depth * lightness, -10 * G * lightness], rel=1e-6)
    assert [linear.B[1, 0], linear.D[0, 0]] == pytest.approx([4 * depth**1.5, depth**1.5], rel=1e-5)


def test_size_sensitivity_sweep_and_snapshot(tmp_path):
    sized = hn.size(lever(), "pivot", motion="-0.001 * t", until=1)
    depth = 0.4 * np.sin(0.001)
    assert sized["pivot.effort"][-1] == pytest.approx(0.4 * (G - 1e6 * depth**1.5 * 1.004), rel=1e-5)

    model = two_balls()
    with pytest.warns(hn.HolonomWarning, match="central differences.*compliant"):
        slope = hn.sensitivity(model, "k", 2e-4, columns=["target.x"])["target.x", "k"][-1]
    # A stiffer contact is shorter by 0.4 of its relative change, and the target leaves half of that earlier.
    assert slope == pytest.approx(0.12 / 0.14 * 0.2 * 0.8 * beta(0.4, 0.5) * DEPTH / 2 / 1.2e10, rel=1e-3)

    hn.save(model, tmp_path / "balls.toml")
    swept = hn.sweep(hn.load(tmp_path / "balls.toml"), {"k": [1.2e10, 1.2e10 / 32]}, 4e-4, every=1e-7, workers=1)
    assert swept["blow.gap"].min(axis=1) == pytest.approx([-DEPTH, -4 * DEPTH], rel=1e-4)
    speeds = hn.sweep(model, {"striker.velocity.x": [2, 64]}, 2e-4, every=1e-8, columns=["blow.gap"], workers=2)
    assert speeds["blow.gap"].min(axis=1) == pytest.approx([-DEPTH, -16 * DEPTH], rel=1e-4)

    sim = hn.Simulator(model)
    sim.advance(8e-5)
    snapshot = sim.snapshot()
    sim.advance(1e-4)
    again = hn.Simulator(model)
    again.restore(snapshot)
    again.advance(1e-4)
    assert again["target.vx"] == sim["target.vx"] == pytest.approx(0.12 / 0.14, rel=1e-6)


def test_an_assembly_keeps_its_stiffness(tmp_path):
    inner = two_balls()
    inner.set_contact(stiffness="k", pairs=[{"name": "blow", "between": ["striker", "target"]}])
    hn.save(inner, tmp_path / "balls.toml")
    model = hn.Model()
    model.add_assembly("left", file=str(tmp_path / "balls.toml"), parameters={"k": 1.2e10 / 32})
    assert hn.simulate(model, 4e-4, every=1e-7)["left.blow.gap"].min() == pytest.approx(-4 * DEPTH, rel=1e-4)


def test_what_cannot_be_is_named():
    model = two_balls()
    with pytest.raises(hn.InputError, match="compliant contact"):
        hn.to_casadi(model)
    model.add_plane("floor", normal=[0, 0, 1], point=[0, 0, -1])
    with pytest.raises(hn.InputError, match="rk4 can't honour contact: striker with floor, which has no stiffness"):
        hn.simulate(model, 1, method="rk4")
    model.set_contact(pairs=[{"between": ["striker", "floor"], "dissipation": 1}])
    with pytest.raises(hn.InputError, match=r"striker with floor\): dissipation belongs to compliant contact"):
        hn.simulate(model, 1)
    with pytest.warns(hn.HolonomWarning, match="no restitution"):
        hn.simulate(two_balls(restitution=0.5), 1e-5)
