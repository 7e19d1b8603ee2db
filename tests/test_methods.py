"""Each method against its declared order, and the driver's events and failures."""

import math

import numpy as np
import pytest
from mechanisms import G, free_fall, parallelogram, plane_model, rod_pendulum

import holonom as hn
from holonom.methods.catalogue import METHODS
from holonom.methods.method import JointCoordinates

pytestmark = pytest.mark.filterwarnings("ignore:.*(energy balance|constraints drifted)")


def top():
    model = hn.Model(gravity=[0, 0, -G])
    model.add_body("top", mass=1, inertia=[0.2, 0.3, 0.4], position=[0.3, 0.1, 0.2], angular_velocity=[1, 2, 3])
    model.add_joint("pivot", "spherical", between=["ground", "top"], at=[0, 0, 0])
    model.add_force("shake", on="top", value=["sin(3 * t)", 0, 0])
    return model, ["top.x", "top.qx", "top.vy", "top.wz", "pivot.fx"]


def linkage():
    return parallelogram(), ["pin.x", "pin.y", "pin.vx", "pin.vy", "A.fx"]


def disc():
    return hn.load("rolling-disc"), ["disc.x", "disc.y", "disc.vx", "disc.wz", "floor.fx"]


def variants():
    """Every method, by being registered, and the settings that change its equations."""
    for method in METHODS.values():
        converged = {"iterations": 200} if method.reports_multipliers else {}
        yield pytest.param(method.orders, {"method": method.name, "options": converged}, id=method.name)
        extra = {}
        if method.joint_coordinates is JointCoordinates.PREFERRED:
            extra = {"none": {"stabilize": "none"}, "joint": {"coordinates": "joint"}}
            extra["baumgarte"] = {"stabilize": "baumgarte", "options": {"alpha": 2, "beta": 2}}
        for name, keys in extra.items():
            yield pytest.param(method.orders, {"method": method.name, **keys}, id=f"{method.name}:{name}")
        for order in method.options["order"].choices[1:] if "order" in method.options else ():
            if order != method.order:
                keys = {"method": method.name, "options": {"order": order}}
                yield pytest.param((order,) * 3, keys, id=f"{method.name}:order={order}")
    for name, index, orders in (("radau", 1, (5, 5, 5)), ("radau", 3, (5, 3, 3)), ("bdf", 1, (5, 5, 5))):
        yield pytest.param(orders, {"method": name, "options": {"index": index}}, id=f"{name}:index={index}")


@pytest.mark.parametrize("build", [top, linkage, disc])
@pytest.mark.parametrize(("orders", "settings"), list(variants()))
def test_measured_order(orders, settings, build):
    model, columns = build()

    def rows(**settings):
        result = hn.simulate(model, 1, every=0.25, columns=columns, **({"coordinates": "cartesian"} | settings))
        return np.array([result[name] for name in columns])

    exact, steps = rows(method="dop853", tol=1e-15), {1: 2000, 2: 400, 3: 200, 4: 160, 5: 40, 6: 32}.get(orders[0], 12)
    steps *= 3 if settings["method"] == "bdf" else 1
    coarse, fine = (rows(dt=1 / n, **settings) - exact for n in (steps, 2 * steps))
    for order, part in zip(orders, (slice(2), slice(2, 4), slice(4, 5)), strict=True):
        assert np.linalg.norm(fine[part]) > 2e-14
        assert math.log2(np.linalg.norm(coarse[part]) / np.linalg.norm(fine[part])) >= order - 0.3


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.adaptive and method.solves_odes])
@pytest.mark.parametrize("tol", [1e-5, 1e-8, 1e-11])
def test_dense_output_follows_the_tolerance(method, tol):
    times = np.linspace(0, 6, 601)
    result = hn.solve_ode(lambda t, y: [y[1], -y[0]], (0, 6), [1, 0], method, tol=tol, t_eval=times)
    assert np.abs(result.y[0] - np.cos(times)).max() < 30 * tol


def test_stabilization_orders_the_drift():
    model = parallelogram()
    drifts = [
        hn.simulate(model, 20, method="rk4", dt=0.02, stabilize=stabilize).summary.position_drift
        for stabilize in ("none", "baumgarte", "projection")
    ]
    assert drifts[0] > 3 * drifts[1] > 1e4 * drifts[2]


def test_semi_implicit_euler_keeps_the_energy_bounded_and_euler_does_not():
    def radius(method):
        return np.hypot(*hn.solve_ode(lambda t, y: [y[1], -y[0]], (0, 100), [1, 0], method, dt=0.05).y).max()

    assert radius("semi-implicit-euler") < 1.02
    assert radius("euler") == pytest.approx((1 + 0.05**2) ** 1000)


@pytest.mark.parametrize("settings", [{}, {"method": "dopri5"}, {"method": "rk4", "dt": 0.1}])
def test_an_event_stops_the_run_at_its_time(settings):
    model = free_fall()
    model.add_event("landing", when="ball.y", stop=True)
    model.add_event("never", when="ball.y + 0.01")
    result = hn.simulate(model, 5, every=0.1, **settings)
    assert result["t"][-2:] == pytest.approx([0.4, math.sqrt(2 / G)], abs=1e-13)
    assert result.summary.stopped_by == "landing"
    assert len(result.events["never"]["t"]) == 0


def test_events_by_direction():
    model = free_fall()
    for name, direction in (("up", 1), ("down", -1), ("both", 0)):
        model.add_event(name, when="sin(20 * t)", direction=direction)
    events, crossings = hn.simulate(model, 30).events, np.pi / 20 * np.arange(1, 191)
    for name, expected in (("both", crossings), ("down", crossings[::2]), ("up", crossings[1::2])):
        np.testing.assert_allclose(events[name]["t"], expected, atol=1e-12)


def test_a_short_pulse_is_not_stepped_over():
    model = hn.Model(dimensions=2)
    model.add_particle("p", mass=1)
    model.add_force("kick", on="p", value=["exp(-((t - 7) / 0.01)^2)", 0])
    assert hn.simulate(model, 10)["p.vx"][-1] == pytest.approx(0.01 * math.sqrt(math.pi), rel=1e-6)


def test_divergence_names_the_part_and_keeps_the_rows():
    model = free_fall()
    model.add_particle("bob", mass=1, position=[1, 0])
    model.add_spring("stiff", between=["ground", "bob"], stiffness=1e8)
    with pytest.raises(hn.SimulationError, match=r"t = .*particles\.bob diverged.*dt smaller") as failure:
        hn.simulate(model, 1, method="rk4", dt=1e-3)
    assert len(failure.value.result["t"]) > 1
    assert np.isfinite(failure.value.result["bob.x"]).all()


def test_a_singularity_ends_an_adaptive_run():
    model = plane_model()
    model.add_particle("p", mass=1, position=[1, 0])
    model.add_force("pull", on="p", value=["-1 / p.x^2", 0])
    with pytest.raises(hn.SimulationError, match=r"t = 1\.1107.*particles\.p"):
        hn.simulate(model, 5)


def test_a_poor_run_says_so():
    with pytest.warns(hn.HolonomWarning, match="energy balance"):
        result = hn.simulate(rod_pendulum(), 3, method="euler", dt=0.01)
    assert "distrust" in str(result.summary)


def test_a_strong_friction_written_with_sign_brings_a_swing_to_rest():
    result = hn.simulate(rod_pendulum(effort="-3 * sign(pivot.velocity)"), 10)
    swing = result["pivot.position"][-1]
    assert 3 * swing == pytest.approx(G / 2 * np.sin(swing), abs=1e-7) and abs(result["pivot.velocity"][-1]) < 1e-9
