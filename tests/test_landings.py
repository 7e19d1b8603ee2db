"""Hard landings and overlaps under time-stepping."""

import itertools

import numpy as np
import pytest
from mechanisms import G
from test_tree_step import CUBE, on_a_floor

import holonom as hn

pytestmark = pytest.mark.filterwarnings("ignore:The contact solver didn't converge")
DROP = 0.28


def hexapod(mass):
    """Legs and flat feet of 50 g, on hinges with limits and dry friction."""
    model = on_a_floor(1.0)
    model.add_body("trunk", mass=mass, shape={"type": "box", "size": [0.9, 0.3, 0.08]}, position=[0, 0, DROP + 0.22])
    foot, hinge = {"type": "box", "size": [0.1, 0.08, 0.04]}, {"limits": [-0.6, 0.6], "friction": 3}
    for i, (x, y) in enumerate(itertools.product((-0.4, 0, 0.4), (-0.3, 0.3))):
        hip, ankle = [x, y, DROP + 0.22], [x, y, DROP + 0.02]
        model.add_body(f"leg{i}", mass=0.05, inertia=[1e-4, 1e-4, 3e-6], position=[x, y, DROP + 0.15])
        model.add_body(f"foot{i}", mass=0.05, shape=foot, position=ankle)
        model.add_joint(f"hip{i}", "revolute", between=["trunk", f"leg{i}"], at=hip, axis=[0, 1, 0], **hinge)
        model.add_joint(f"ankle{i}", "revolute", between=[f"leg{i}", f"foot{i}"], at=ankle, axis=[1, 0, 0], **hinge)
    return model


def test_a_heavy_robot_lands_on_light_feet_without_a_bounce():
    mass = 5000
    for spin in np.random.default_rng(1).uniform(-0.8, 0.8, (25, 3)):
        sim = hn.Simulator(hexapod(mass), dt=2e-3)
        for axis, rate in zip("xyz", spin, strict=True):
            sim[f"trunk.w{axis}"] = rate
        energy = []
        for _ in range(160):
            sim.step()
            energy.append(sim["energy.total"])
        assert np.diff(energy).max() < 1e-4 * mass * G * DROP


@pytest.mark.parametrize("restitution", [0.0, 0.5])
@pytest.mark.parametrize("friction", [0.0, 0.5])
def test_an_overlap_is_undone_without_a_jump(friction, restitution):
    model = on_a_floor(friction, restitution=restitution)
    model.add_body("box", mass=1, shape=CUBE, position=[0, 0, 0.045])
    with pytest.warns(hn.HolonomWarning, match="overlap"):
        result = hn.simulate(model, 0.2, dt=1e-3, every=1e-3, options={"anticipate": 1, "theta": 0.5})
    assert result["box.z"][-1] == pytest.approx(0.05, abs=1e-8)
    assert result["box.z"].max() < 0.05 + 5e-5
    assert result.summary.impact_work == pytest.approx(G * 0.005, rel=0.02)


@pytest.mark.filterwarnings("ignore:Contact gave the mechanism")  # as it lifts the box out of the floor
@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
@pytest.mark.parametrize("restitution", [0.0, 0.2])
@pytest.mark.parametrize("gap", [0.0, 2e-4, 4.9e-4, 7e-4])
def test_an_impact_in_the_first_step_bounces_as_it_should(gap, restitution, coordinates):
    model = on_a_floor(0.5, restitution=restitution)
    model.add_body("box", mass=1, shape=CUBE, position=[0, 0, 0.05 + gap], velocity=[0, 0, -1])
    result = hn.simulate(model, 0.01, dt=1e-3, every=1e-3, coordinates=coordinates)
    assert result["box.vz"].max() == pytest.approx(restitution, abs=0.02)


def test_an_elastic_impact_in_the_first_step_keeps_the_energy():
    model = on_a_floor(0.0, restitution=1)
    model.add_body("box", mass=1, shape=CUBE, position=[0, 0, 0.05], velocity=[0, 0, -0.5])
    energy = hn.simulate(model, 0.02, dt=2e-3, every=2e-3, coordinates="cartesian")["energy.total"]
    assert np.ptp(energy) < 1e-9


def test_pokes_into_the_floor_do_not_bounce_and_leave_another_flight_exact():
    model = on_a_floor(0.5)
    model.add_body("poked", mass=1, shape=CUBE, position=[0, 0, 0.05])
    model.add_body("falling", mass=1, shape=CUBE, position=[1, 0, 10])
    sim = hn.Simulator(model, dt=2e-3, coordinates="cartesian")
    for _ in range(5):
        sim["poked.vz"] = -1
        sim.step()
        assert sim["floor.fz"] == pytest.approx(1 / 2e-3 + G)
        sim.step(99)
        assert sim["poked.z"] == pytest.approx(0.05, abs=1e-9)
    assert sim["falling.z"] == pytest.approx(10 - G * sim.t**2 / 2, abs=1e-9)


@pytest.mark.filterwarnings("ignore:Shapes overlapped", "ignore:1 of 1 runs gave warnings")
def test_a_sweep_tells_of_a_solver_that_did_not_converge():
    """One sweep of Gauss-Seidel can't hold 1,000 kg on 1 kg in a heap."""
    model = on_a_floor()
    for i in range(60):
        model.add_body(f"light{i}", mass=1, shape=CUBE, position=[0.099999 * i, 0, 0.05])
    model.add_body("heavy", mass=1000, shape=CUBE, position=[0.05, 0, 0.16], velocity=[0, 0, -1])
    settings = {"until": 0.05, "dt": 2e-3, "columns": ["heavy.z"], "options": {"iterations": 1}}
    alone = hn.simulate(model, **settings)
    assert any("didn't converge" in note for note in alone.summary.notes)
    assert "didn't converge" in hn.sweep(model, {"heavy.mass": [1000]}, **settings).warnings[0]
