"""Beams that touch planes, shapes and each other."""

import numpy as np
import pytest
from beam_models import RUBBER, STEEL, circle, held_beam, rectangle
from numpy.testing import assert_allclose

import holonom as hn

DOWN = [0, -9.81]


def test_a_dropped_rope_lies_on_the_floor_where_friction_holds_it():
    model = hn.Model(dimensions=2, gravity=DOWN)
    model.add_beam("rod", start=[0, 0.02], end=[1, 0.1], elements=10, section=circle(0.01), damping=1e-3, **RUBBER)
    model.add_plane("floor", normal=[0, 1])
    model.set_contact(pairs=[{"name": "bed", "between": ["floor", "rod"], "friction": 0.5}])
    model.add_force("push", on="rod.start", value=["step(t - 0.6) * 1.5", 0])
    run = hn.simulate(model, 1, every=0.1)
    weight = 1100 * np.pi * 1e-4 * np.hypot(1, 0.08) * 9.81
    assert (run.summary.method, run.summary.dt) == ("moreau-jean", 1e-3)
    assert_allclose([run[f"rod.{i}.y"][-1] for i in range(11)], 0.01, atol=1e-5)
    assert_allclose([run["bed.fx"][-1], run["bed.fy"][-1], run["bed.gap"][-1]], [-1.5, weight, 0], atol=1e-3)
    assert abs(run["rod.5.vx"][-1]) < 1e-6


def test_a_ball_between_two_nodes_bends_a_steel_beam_as_its_weight_does():
    model = held_beam([1, 0], gravity=DOWN, elements=4, section=rectangle(0.02, 0.02), damping=5e-3, **STEEL)
    model.add_joint("other", "fixed", between=["ground", "rod.end"], at=[1, 0])
    model.add_particle("ball", mass=5, radius=0.02, position=[0.5, 0.031])
    model.set("rod.elements", 9)
    model.set_contact(friction=1)
    run = hn.simulate(model, 0.4, every=0.1)
    stiffness, load, x = 210e9 * 0.02**4 / 12, 7850 * 4e-4 * 9.81, 4 / 9
    sag = load * x**2 * (1 - x) ** 2 / (24 * stiffness) + 5 * 9.81 * x**2 * (3 - 4 * x) / (48 * stiffness)
    assert run["rod.4.y"][-1] == pytest.approx(-sag, rel=0.04)  # the nodes carry their half elements rigidly
    assert run["ball.y"][-1] == pytest.approx(0.03 - sag, abs=2e-5)
    assert run["root.fy"][-1] + run["other.fy"][-1] == pytest.approx(load + 5 * 9.81, rel=1e-3)


def test_a_stiff_beam_swings_under_time_stepping_as_it_does_with_no_contact():
    model = held_beam([1, 0], "revolute", DOWN, elements=6, section=circle(0.02), damping=3e-3, **STEEL)
    columns = ["root.position", "root.fy", "rod.2.axial"]
    right = hn.simulate(model, 0.6, every=0.1, columns=columns)
    model.add_plane("floor", normal=[0, 1], point=[0, -2])
    run = hn.simulate(model, 0.6, every=0.1, dt=2.5e-4, columns=columns)
    for name in columns:
        assert_allclose(run[name][1:], right[name][1:], atol=0.02 * np.abs(right[name]).max())


def test_a_flat_bar_comes_to_rest_across_a_rod_in_space():
    model = held_beam([1, 0, 0], gravity=[0, 0, -9.81], elements=3, section=circle(0.03), damping=1e-2, **STEEL)
    model.add_beam(
        "bar", start=[0.5, -0.4, 0.036], end=[0.5, 0.2, 0.036], elements=4, section=rectangle(0.04, 0.01), **STEEL
    )
    model.set("bar.damping", 1e-2)
    model.add_joint("hinge", "revolute", between=["ground", "bar.start"], at=[0.5, -0.4, 0.036], axis=[1, 0, 0])
    model.set_contact()
    run = hn.simulate(model, 0.3, every=0.1)
    assert run["hinge.fz"][-1] == pytest.approx(7850 * 4e-4 * 0.6 * 9.81 / 4, rel=0.01)
    assert run["bar.3.z"][-1] == pytest.approx(0.035, abs=3e-4)


def test_a_compliant_floor_bears_a_beam_under_a_smooth_method():
    model = hn.Model(dimensions=2, gravity=DOWN)
    model.add_beam("rod", start=[0, 0.01], end=[1, 0.01], elements=4, section=circle(0.01), damping=1e-2, **RUBBER)
    model.add_plane("floor", normal=[0, 1])
    model.set_contact(pairs=[{"name": "bed", "between": ["floor", "rod"], "stiffness": 1e5, "dissipation": 50}])
    with pytest.warns(hn.HolonomWarning, match=r"beams\.rod: passes through itself"):
        run = hn.simulate(model, 0.5, every=0.5, dt=1e-3)
    assert run.summary.method == "generalized-alpha"
    assert run["bed.fy"][-1] == pytest.approx(1100 * np.pi * 1e-4 * 9.81, rel=1e-3)
    model.set_contact(pairs=[*(x.stated() for x in model.contact.pairs), {"between": ["rod", "rod"], "collide": False}])
    assert hn.simulate(model, 0.5, every=0.5, dt=1e-3)["bed.fy"][-1] == pytest.approx(run["bed.fy"][-1])


def rope_over_a_drum(heavier):
    """A limp rope with 1 kg at its start, and the `heavier` mass at its end."""
    reach, drops = 0.104, np.linspace(0, 0.3, 9)[1:]
    arc = [[-reach * np.cos(x), reach * np.sin(x)] for x in np.linspace(0, np.pi, 13)]
    points = [*([-reach, -y] for y in drops[::-1]), *arc, *([reach, -y] for y in drops)]
    limp = {"axial": 1e5, "shear": 1e5, "bending": 1e-5, "mass_per_length": 0.01, "inertia_per_length": 1e-7}
    model = hn.Model(dimensions=2, gravity=DOWN)
    model.add_beam("rope", points=points, radius=0.004, damping=1e-2, **limp)
    model.add_body("drum", mass=1, shape={"type": "sphere", "radius": 0.1})
    model.add_joint("stand", "fixed", between=["ground", "drum"], at=[0, 0])
    for end, mass, at in (("start", 1, points[0]), ("end", heavier, points[-1])):
        model.add_particle(f"{end}_load", mass=mass, position=at, collide=False)
        model.add_joint(f"{end}_hook", "spherical", between=[f"rope.{end}", f"{end}_load"], at=at)
    model.set_contact(friction=0.2)
    return model


@pytest.mark.parametrize("heavier", [1.7, 3])
def test_a_taut_limp_rope_holds_or_slips_on_a_drum_by_the_capstan_law(heavier):
    """Friction has the drum's radius as its arm, and the tension that of the rope's middle."""
    sim, held = hn.Simulator(rope_over_a_drum(heavier)), np.exp(0.2 * np.pi * 0.1 / 0.104)
    sim.advance(0.3)
    speed = 9.81 * 0.3 * max(heavier - held, 0) / (heavier + held)
    assert -sim["end_load.vy"] == pytest.approx(speed, rel=0.01, abs=1e-3)
