"""Switches, pulses and events in live keys, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import G, parallelogram, plane_model, rod_pendulum
from scipy.integrate import solve_ivp
from scipy.special import erf

import holonom as hn

CONTROLLED = [
    {"method": "dop853", "coordinates": "joint"},
    {"method": "dop853", "coordinates": "cartesian"},
    {"method": "dopri5"},
    {"method": "radau"},
    {"method": "bdf"},
    {"method": "event-driven"},
]
every_method = pytest.mark.parametrize("how", CONTROLLED, ids=lambda how: " ".join(how.values()))


def cart(mass=1.0, parameters=None, **keys):
    model = hn.Model(dimensions=2, parameters=parameters)
    model.add_body("cart", mass=mass, inertia=1)
    model.add_joint("rail", "prismatic", between=["ground", "cart"], axis=[1, 0], **keys)
    return model


PULSES = {
    "square": ("(step(t - at) - step(t - at - width)) / width", 1.0),
    "triangle": ("max(0, 1 - abs(t - at) / width) / width", 1.0),
    "parabola": ("max(0, 1 - ((t - at) / width)^2) / width", 4 / 3),
    "smoothstep": ("(smoothstep(t, at, at + width) - smoothstep(t, at + width, at + 2 * width)) / width", 1.0),
    "gauss": ("exp(-((t - at) / width)^2) / width", np.sqrt(np.pi)),
    "tanh": ("(tanh((t - at) / width) - tanh((t - at) / width - 3)) / width", 6.0),
    "lorentz": ("1 / (1 + ((t - at) / width)^2)^4 / width", 5 * np.pi / 16),
}


@settings(max_examples=40)
@given(st.sampled_from(sorted(PULSES)), st.floats(1, 9), st.floats(-6, -2), st.sampled_from([0.0, 1.0]))
def test_a_pulse_gives_its_impulse_however_narrow(shape, at, log_width, speed):
    effort, impulse = PULSES[shape]
    result = hn.simulate(cart(1, {"at": at, "width": 10**log_width}, effort=effort, velocity=speed), 10)
    assert result["rail.velocity"][-1] == pytest.approx(speed + impulse, abs=1e-6)


@settings(max_examples=15)
@given(st.lists(st.floats(0, 3), min_size=3, max_size=3), st.floats(0.05, 0.7), st.floats(0.01, 0.99))
def test_switching_times_give_their_exact_impulse(times, period, duty):
    parameters = dict(zip("abc", times, strict=True)) | {"period": period, "duty": duty}
    effort = "step(t - a) + 2 * sign(t - b) + floor(t - c) + 5 * step(duty * period - mod(t, period))"
    result = hn.simulate(cart(1, parameters, effort=effort), 3)
    a, b, c = times

    def of_floor(x):
        return np.floor(x) * (x - np.floor(x) / 2 - 0.5)

    on = duty * period * (3 // period) + min(3 % period, duty * period)
    exact = (3 - a) + 2 * (3 - 2 * b) + of_floor(3 - c) - of_floor(-c) + 5 * on
    assert result["rail.velocity"][-1] == pytest.approx(exact, abs=1e-10)


@every_method
def test_every_method_feels_a_short_push_and_shows_it_in_its_rows(how):
    model = cart(2, effort="1000 * (step(t - 0.5) - step(t - 0.502)) + exp(-((t - 0.8) / 1e-4)^2) * 1e4")
    result = hn.simulate(model, 1, every=0.001, **how)
    assert result["rail.velocity"][-1] == pytest.approx(1 + np.sqrt(np.pi) / 2, abs=1e-6)
    assert list(result["rail.effort"][499:504]) == [0, 1000, 1000, 0, 0]


@every_method
def test_an_oscillator_with_dry_friction_loses_amplitude_and_sticks(how):
    """With ω = 2, each half swing takes 2 F / k = 0.5 m off the amplitude, until the spring can't break it loose."""
    model = cart(effort="-sign(rail.velocity)", stiffness=4, position=2.1)
    result = hn.simulate(model, 8, every=np.pi / 2, **how)
    np.testing.assert_allclose(result["rail.position"], [2.1, -1.6, 1.1, -0.6, 0.1, 0.1, 0.1], atol=2e-6)
    assert result["rail.effort"][-1] == pytest.approx(0.4, abs=1e-5)
    assert result.summary.steps < 3000


@every_method
def test_friction_breaks_loose_when_the_push_exceeds_it(how):
    result = hn.simulate(cart(2, effort="3 * t - 6 * sign(rail.velocity)"), 4, **how)
    np.testing.assert_allclose(result["rail.position"], np.maximum(result["t"] - 2, 0) ** 3 / 4, atol=1e-6)


def test_friction_written_with_sign_agrees_with_a_joints_own_in_a_loop():
    written = hn.simulate(parallelogram(effort="-1.5 * sign(A.velocity)"), 6)
    own = hn.simulate(parallelogram(friction=1.5), 6)
    assert abs(written["A.velocity"][-1]) < 1e-12
    for name in ("A.position", "A.fx", "D.fy"):
        np.testing.assert_allclose(written[name][-5:], own[name][-5:], atol=1e-4)


def test_stacked_blocks_stick_and_slip_each_in_turn():
    """The lower breaks loose at 3 N, and the upper slips on it at 1 m/s², which is at 5 N."""
    model = cart(effort="t - 3 * sign(rail.velocity)")
    model.add_body("top", mass=1, inertia=1)
    model.add_joint("seat", "prismatic", between=["cart", "top"], axis=[1, 0], effort="-sign(seat.velocity)")
    result = hn.simulate(model, 6)
    t = result["t"]
    np.testing.assert_allclose(result["top.ax"], np.clip((t - 3) / 2, 0, 1), atol=1e-7)
    np.testing.assert_allclose(result["seat.velocity"], -(np.maximum(t - 5, 0) ** 2) / 2, atol=1e-7)


def test_two_frictions_on_one_motion_hold_together():
    model = cart(effort="t - sign(rail.velocity)")
    model.add_force("brake", on="cart", value=["-3 * sign(cart.vx)", 0])
    result = hn.simulate(model, 5)
    np.testing.assert_allclose(result["rail.velocity"], np.maximum(result["t"] - 4, 0) ** 2 / 2, atol=1e-7)


def test_a_relay_on_position_comes_to_rest_against_a_load():
    result = hn.simulate(cart(effort="0.3 - sign(rail.position)", damping=3, position=1), 20)
    assert abs(result["rail.position"][-1]) < 1e-8 and abs(result["rail.velocity"][-1]) < 1e-8
    assert result["rail.effort"][-1] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(("function", "value"), [("sign", 0), ("step", 1)])
def test_a_function_that_rests_at_zero_is_taken_as_written(function, value):
    model = cart()
    model.add_particle("other", mass=1)
    model.add_force("push", on="other", value=[f"{function}(rail.velocity)", 0])
    assert hn.simulate(model, 1)["other.vx"][-1] == pytest.approx(value, abs=1e-12)


@every_method
def test_a_hertz_spring_gives_its_speed_back(how):
    result = hn.simulate(cart(effort="-1e6 * max(rail.position - 1, 0)^1.5", velocity=2), 1, **how)
    assert result["rail.velocity"][-1] == pytest.approx(-2, abs=1e-5)


@pytest.mark.parametrize(
    ("effort", "work"),
    [
        ("1e4 * (step(rail.position - 5) - step(rail.position - 5.0001))", 1.0),
        ("1e4 * max(0, 1 - abs(rail.position - 5) / 1e-4)", 1.0),
        ("1e4 * step(1e-8 - (rail.position - 5)^2)", 2.0),
        ("1e4 * exp(-((rail.position - 5) / 1e-4)^2)", np.sqrt(np.pi)),
    ],
)
def test_a_narrow_zone_on_the_way_does_its_work(effort, work):
    result = hn.simulate(cart(effort=effort, velocity=1), 10)
    assert result["rail.velocity"][-1] == pytest.approx(np.sqrt(1 + 2 * work), abs=1e-5)


def test_a_saturated_controller_switches_where_it_meets_its_limit():
    model = cart(position=1)
    model.add_controller("pd", lambda t, s: -25 * s["rail.position"] - 4 * s["rail.velocity"], "rail", limit=2)
    result = hn.simulate(model, 4)

    def rate(t, y):
        return [y[1], np.clip(-25 * y[0] - 4 * y[1], -2, 2)]

    exact = solve_ivp(rate, (0, 4), [1, 0], "DOP853", result["t"], rtol=1e-13, atol=1e-13).y[0]
    np.testing.assert_allclose(result["rail.position"], exact, atol=1e-8)


@every_method
def test_a_motion_may_dwell_and_repeat(how):
    motion = "0.05 * (smoothstep(mod(t, 1), 0.1, 0.3) - smoothstep(mod(t, 1), 0.5, 0.9))"
    result = hn.simulate(cart(2, motion=motion), 3, **how)
    rise, fall = (np.clip((result["t"] % 1 - start) / span, 0, 1) for start, span in ((0.1, 0.2), (0.5, 0.4)))
    up, down = (60 * u - 180 * u**2 + 120 * u**3 for u in (rise, fall))
    np.testing.assert_allclose(result["rail.effort"], 0.1 * (up / 0.2**2 - down / 0.4**2), atol=1e-7)


@every_method
@pytest.mark.parametrize("motion", ["tanh(t)", "1 - exp(-3 * t)"])
def test_a_motion_may_fade_to_rest(how, motion):
    assert hn.simulate(rod_pendulum(motion=motion), 40, **how)["pivot.position"][-1] == pytest.approx(1, abs=1e-9)


def test_a_smooth_force_may_start_from_rest():
    result = hn.simulate(cart(effort="exp(-((t - 2) / 0.2)^2)"), 5)
    exact = 0.1 * np.sqrt(np.pi) * (1 + erf((result["t"] - 2) / 0.2))
    np.testing.assert_allclose(result["rail.velocity"], exact, atol=1e-8)


@every_method
def test_a_kink_in_a_motion_is_an_impact(how):
    """The pivot of a hanging rod is set moving at 1 m/s, which keeps the rod's momentum about it: ω = −3 v / 2 L."""
    model = cart(motion="max(t - 0.5, 0)")
    model.add_body("rod", mass=1, shape={"type": "rod", "length": 1}, position=[0, -0.5], angle=np.pi / 2)
    model.add_joint("pivot", "revolute", between=["cart", "rod"], at=[0, 0])
    with pytest.warns(hn.HolonomWarning, match=r"joints.rail.motion has a kink at t = 0.5\b"):
        result = hn.simulate(model, 0.6, every=0.1, **how)
    np.testing.assert_allclose(result["pivot.velocity"][4:6], [0, -1.5], atol=1e-8)
    assert result.summary.energy_error < 1e-6


@pytest.mark.parametrize("dt", [None, 1e-3])
def test_a_jump_in_a_motion_is_an_error(dt):
    with pytest.raises(hn.InputError, match=r"joints.rail.motion: jumps by 0.01 at t = 0.25,") as raised:
        hn.simulate(cart(motion="0.01 * step(t - 0.25)"), 1, dt=dt)
    assert 0.24 < raised.value.result["t"][-1] <= 0.25


def test_a_bead_passes_the_corner_of_its_wire():
    """On y = |x| / 2 it keeps the share cos 2α = 0.6 of its speed."""
    model = plane_model()
    model.add_particle("bead", mass=1, position=[-1, 0.5])
    model.add_constraint("wire", equation="bead.y - abs(bead.x) / 2")
    with pytest.warns(hn.HolonomWarning, match="constraints.wire.equation has a kink"):
        result = hn.simulate(model, 1.3)
    assert result["energy.total"][-1] == pytest.approx(0.36 * G * 0.5, rel=1e-7)


@pytest.mark.parametrize(
    ("effort", "message"),
    [
        ("step(t - 0.5002) - step(t - 0.5004)", "a switch came and went"),
        ("step(rail.position - 0.5002) - step(rail.position - 0.5004)", "a switch came and went"),
        ("exp(-((t - 0.5003) / 1e-5)^2)", "a pulse rose"),
    ],
)
@pytest.mark.parametrize("method", ["rk4", "generalized-alpha"])
def test_a_fixed_step_warns_of_what_it_hid(effort, message, method):
    with pytest.warns(hn.HolonomWarning, match=f"In joints.rail.effort, {message} within one step, first near t = 0.5"):
        hn.simulate(cart(effort=effort, velocity=1), 1, dt=1e-3, method=method)


def test_a_fixed_step_is_quiet_about_switches_that_it_resolves():
    effort = "step(t - 0.5) - step(t - 0.501) + clip(sin(9 * t), -0.5, 0.5) + exp(-((t - 0.3) / 0.004)^2) + mod(t, 0.1)"
    assert not hn.simulate(cart(effort=effort), 1, dt=1e-3).summary.warnings


@pytest.mark.parametrize("when", ["sin(200 * pi * t + 1)", "sin(200 * pi * rail.position + 1)"])
def test_every_crossing_of_a_fast_event_is_listed(when):
    model = cart(velocity=1)
    model.add_event("tick", when=when)
    times = hn.simulate(model, 5, every=1).events["tick"]["t"]
    np.testing.assert_allclose(times, (np.pi * np.arange(1, 1001) - 1) / (200 * np.pi), atol=1e-10)


def test_an_event_that_barely_crosses_is_listed_both_ways():
    model = cart(effort=-1, velocity=1)
    model.add_event("top", when="rail.position - 0.49999995")
    times = hn.simulate(model, 100).events["top"]["t"]
    np.testing.assert_allclose(times, 1 + np.sqrt(1e-7) * np.array([-1, 1]), atol=1e-9)


@pytest.mark.parametrize("stop", [False, True])
@pytest.mark.parametrize("speed", [0.7, 1.0, 1.3, 2.9])
def test_coming_to_rest_is_one_event(speed, stop):
    model = cart(1, {"speed": speed}, effort="-1.7 * sign(rail.velocity)", velocity="speed")
    model.add_event("rest", when="rail.velocity", stop=stop)
    np.testing.assert_allclose(hn.simulate(model, 3).events["rest"]["t"], [speed / 1.7], atol=1e-9)


def test_a_simulator_sticks_and_is_broken_loose():
    sim = hn.Simulator(cart(effort="-2 * sign(rail.velocity)", velocity=1))
    sim.advance(1)
    assert (sim["rail.position"], sim["rail.velocity"]) == pytest.approx((0.25, 0), abs=1e-10)
    sim["rail.effort"] = 1.5
    snapshot = sim.snapshot()
    sim.advance(1)
    assert (sim["rail.position"], sim["rail.acceleration"]) == pytest.approx((0.25, 0), abs=1e-10)
    sim.restore(snapshot)
    sim["rail.effort"] = -3
    assert sim["rail.acceleration"] == pytest.approx(-1)
    sim.advance(1)
    sim["rail.velocity"] = 5
    sim.advance(2)
    assert sim["rail.velocity"] == pytest.approx(-1)


@pytest.mark.parametrize("method", ["dop853", "dopri5", "radau", "bdf"])
def test_solve_ode_sticks_and_feels_a_pulse(method):
    def rate(t, y):
        return [y[1], -4 * y[0] - np.sign(y[1]) + 1e4 * np.fmax(0, 1 - np.fabs(t - 9) / 1e-5)]

    found = hn.solve_ode(rate, (0, 9.00001), [2.1, 0], method, t_eval=[np.pi, 8, 9.00001])
    np.testing.assert_allclose(found.y, [[1.1, 0.1, 0.100001], [0, 0, 0.1 - 2.8e-5]], atol=2e-6)


def test_a_sweep_and_a_sizing_see_their_switches():
    model = cart(1, {"at": 1.0}, effort="1e4 * (step(t - at) - step(t - at - 1e-4))")
    runs = hn.sweep(model, {"at": [0.3337, 1.234]}, until=2, columns=["rail.velocity"])
    np.testing.assert_allclose(runs["rail.velocity"][:, -1], 1, atol=1e-9)
    sizing = hn.size(cart(2), "rail", motion="smoothstep(t, 0.5, 1)", until=2)
    assert abs(sizing["rail.effort"]).max() == pytest.approx(2 * 4 * 10 / np.sqrt(3), rel=1e-3)
    with pytest.warns(hn.HolonomWarning, match="has a kink"):
        assert "has a kink at t = 0.5" in str(hn.size(cart(2), "rail", motion="max(t - 0.5, 0)", until=1))


def test_sensitivities_take_a_saltation_at_each_switch():
    """x = −s + a s² / 2 with s = t − 2 / a, and then the push f from the time `at` on."""
    model = cart(1, {"a": 1.0, "at": 2.5, "f": 0.2}, effort="-a * sign(rail.position) + f * step(t - at)", velocity=1)
    found = hn.sensitivity(model, ["a", "at", "f"], 3, columns=["rail.position", "rail.fx"])
    assert found["rail.fx", "f"][-1] == pytest.approx(1)
    slopes = [found["rail.position", name][-1] for name in ("a", "at", "f")]
    assert slopes == pytest.approx([0.5, -0.1, 0.125], abs=1e-8) and not found.notes


def test_sensitivities_through_sticking_are_labelled_differences():
    model = cart(1, {"f": 2.0}, effort="-f * sign(rail.velocity)", velocity=3)
    with pytest.warns(hn.HolonomWarning, match="a switch sticks"):
        found = hn.sensitivity(model, ["f"], 2, columns=["rail.position"])
    assert found["rail.position", "f"][-1] == pytest.approx(-9 / 8, rel=1e-6)


@pytest.mark.parametrize("speed", ["sqrt(p.vx^2 + p.vy^2 + p.vz^2)", "(p.vx^2 + p.vy^2 + p.vz^2)^0.5"])
def test_a_drag_written_with_a_root_has_its_derivatives_at_rest(speed):
    model = hn.Model(gravity=[0, 0, -G])
    model.add_particle("p", mass=1)
    model.add_force("air", on="p", value=[f"-0.3 * {speed} * p.v{axis}" for axis in "xyz"])
    terminal = np.sqrt(G / 0.3)
    result = hn.simulate(model, 1, method="radau")
    np.testing.assert_allclose(result["p.vz"], -terminal * np.tanh(G * result["t"] / terminal), atol=1e-7)
    model.add_force("spring", on="p", value=["-4 * p.x", "-4 * p.y", f"{G} - 4 * p.z"])
    np.testing.assert_allclose(np.sort(hn.linearize(model).eigenvalues.imag), [-2] * 3 + [2] * 3, atol=1e-9)


def test_a_sweep_sticks_and_saturates_as_single_runs_do():
    effort = "clip(-9 * rail.position, -top, top) - f * sign(rail.velocity) + exp(-((t - 4 * f) / 1e-3)^2)"
    model = cart(1, {"f": 0.5, "top": 3.0}, effort=effort, position=1)
    varied = {"f": [0.3, 0.5, 1.1], "top": [2.0, 3.0, 20.0]}
    runs = hn.sweep(model, varied, until=20, columns=["rail.position", "rail.acceleration", "rail.fx"])
    assert "afresh" not in str(runs) and not runs.warnings
    for k in range(3):
        for name in varied:
            model.set(name, float(runs.varied[name][k]))
        alone = hn.simulate(model, 20)
        for name in ("rail.position", "rail.acceleration", "rail.fx"):
            np.testing.assert_allclose(runs[name][k], alone[name], atol=1e-7)
    assert abs(runs["rail.acceleration"][:, -1]).max() < 1e-9


@pytest.mark.parametrize("varied", [{"width": [1e-4, 0.1]}, {"cart.mass": [1, 2]}])
def test_a_sweep_at_a_fixed_step_warns_of_what_it_hid(varied):
    model = cart(1, {"width": 1e-4}, effort="step(t - 0.5002) - step(t - 0.5002 - width)")
    with pytest.warns(hn.HolonomWarning):
        runs = hn.sweep(model, varied, until=1, dt=1e-3, columns=["rail.velocity"])
    assert list(runs.warnings) == ([0] if "width" in varied else [0, 1])
    assert "a switch came and went" in runs.warnings[0]


def test_a_sweep_tells_of_kinks_and_jumps():
    model = cart(1, {"kink": 0.0, "jump": 0.0}, motion="kink * max(t - 0.5, 0) + jump * step(t - 0.7)")
    with pytest.warns(hn.HolonomWarning):
        runs = hn.sweep(model, {"kink": [0, 2, 0], "jump": [0, 0, 1]}, until=1)
    assert list(runs.warnings) == [1] and "has a kink at t = 0.5" in runs.warnings[1]
    assert list(runs.failures) == [2] and "jumps by 1" in runs.failures[2]
    assert runs["rail.velocity"][1, -1] == pytest.approx(2)


def test_an_environment_keeps_its_clock_for_a_pulse():
    model = cart(effort="1e5 * (step(t - 0.2537) - step(t - 0.25371))")
    env = hn.make_env(
        model,
        method="dop853",
        duration=1,
        actions={"rail": (-1, 1)},
        observations=["rail.velocity"],
        reward="0",
        period=0.1,
    )
    env.reset(seed=0)
    speeds = [env.step([0.0])[0][0] for _ in range(4)]
    assert speeds == pytest.approx([0, 0, 1, 1], abs=1e-6)


@pytest.mark.parametrize("factor", [0.5, 0.4446])
def test_bang_bang_control_comes_to_rest_and_stays(factor):
    """With a half it takes the least time, which is 2 s. With less it is Fuller's, whose turns come ever faster."""
    model = cart(1, {"c": factor}, effort="-sign(rail.position + c * rail.velocity * abs(rail.velocity))", position=1)
    result = hn.simulate(model, 10)
    t, x = result["t"], result["rail.position"]
    np.testing.assert_allclose(x[t < 1], 1 - t[t < 1] ** 2 / 2, atol=1e-9)
    np.testing.assert_allclose(x[t > (2.001 if factor == 0.5 else 3)], 0, atol=1e-8)
    assert result.summary.steps < 500


def test_a_fast_load_breaks_loose_what_has_long_been_stuck():
    """The load is in a key of its own, and has nodes where long steps would sample it."""
    model = cart(effort="-sign(rail.velocity)")
    model.add_force("shaker", "force", on="cart", value=["t / 50 * sin(2 * pi * 64 * t)", 0])
    model.add_event("slips", when="rail.velocity - 1e-7", direction=1)
    assert 50 < hn.simulate(model, 100).events["slips"]["t"][0] < 50.5


@every_method
def test_the_work_of_a_cam_follows_its_kinetic_energy_over_many_turns(how):
    lift = "0.1 * (smoothstep(mod(t, 1), 0.1, 0.3) - smoothstep(mod(t, 1), 0.5, 0.9))"
    summary = hn.simulate(cart(2, motion=lift), 30, **how).summary
    assert summary.energy_error < 1e-3 * summary.energy_scale


def test_what_stays_stuck_has_no_doubt_about_its_energy():
    result = hn.simulate(cart(effort="-sign(rail.velocity) + 0.9 * sin(3 * t)"), 10)
    assert abs(result["rail.position"]).max() < 1e-13 and not result.summary.warnings


def test_a_row_of_blocks_sticks_and_slips_as_with_the_joints_own_friction():
    def row(friction):
        model = hn.Model(dimensions=2)
        for i in range(7):
            model.add_body(f"b{i}", mass=1, inertia=1, position=[i, 0])
            model.add_joint(f"j{i}", "prismatic", between=["ground", f"b{i}"], axis=[1, 0], at=[i, 0], **friction(i))
            if i:
                model.add_force(f"s{i}", "spring", between=[f"b{i - 1}", f"b{i}"], stiffness=100)
        model.add_force("push", "force", on="b0", value=["3 * t", 0])
        result = hn.simulate(model, 2)
        return [result[f"j{i}.position"][-1] for i in range(7)]

    written = row(lambda i: {"effort": f"-sign(j{i}.velocity)"})
    np.testing.assert_allclose(written, row(lambda _: {"friction": 1}), atol=1e-6)


def test_a_switch_on_what_is_only_rounding_holds_up_nothing():
    effort = "abs(sin(9 * t) + sin(9 * t + pi)) + abs(sin(t) + sin(t + pi) + max(t - 3, 0) * (4 - t))"
    result = hn.simulate(cart(effort=effort), 5)
    assert result["rail.velocity"][-1] == pytest.approx(1 / 6 + 5 / 6, abs=1e-10) and result.summary.steps < 200


@pytest.mark.parametrize(
    ("law", "said"),
    [
        ("sign(rail.velocity)", "The jump of joints.rail.effort"),
        ("max(rail.position, 0)", "The corner of joints.rail.effort"),
    ],
)
def test_a_linear_model_at_a_switch_says_so(law, said):
    with pytest.warns(hn.HolonomWarning, match=said):
        hn.linearize(cart(effort=f"-rail.position - {law}"))


def test_a_linear_model_is_quiet_about_switches_that_leave_it_smooth():
    laws = "rail.velocity * abs(rail.velocity) + sign(rail.position) * max(abs(rail.position) - 1, 0)"
    linear = hn.linearize(cart(effort=f"-clip(3 * rail.position, -1, 1) - ({laws})"))
    assert linear.A[1] == pytest.approx([-3, 0]) and not linear.notes


def test_an_equilibrium_says_that_it_leaves_out_friction_written_with_sign():
    with pytest.warns(hn.HolonomWarning, match="The jump of joints.rail.effort"):
        pose = hn.equilibrium(cart(effort="1 - rail.position - sign(rail.velocity)"))
    assert pose["rail.position"] == pytest.approx(1)
