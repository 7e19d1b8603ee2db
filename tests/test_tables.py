"""Tables, against SciPy's splines and NumPy's interpolation."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline, PchipInterpolator

import holonom as hn

X, Y = [0, 0.3, 0.5, 1.1, 1.4, 2], [0, 0.02, 0.07, 0.05, -0.01, 0]


def slide(table, **joint):
    model = hn.Model(dimensions=2, parameters={"gain": 1})
    model.add_table("curve", **table)
    model.add_body("sled", mass=2, inertia=1)
    model.add_joint("guide", "prismatic", between=["ground", "sled"], axis=[1, 0], **joint)
    return model


def expected(interpolation, outside, x):
    inner = {
        "cubic": CubicSpline(X, Y, bc_type="periodic" if outside == "repeat" else "not-a-knot"),
        "pchip": PchipInterpolator(X, Y),
        "linear": lambda x, order=0: (np.diff(Y) / np.diff(X))[np.where(x > 1, -1, 0)] if order else np.interp(x, X, Y),
    }[interpolation]
    if outside == "repeat":
        return inner(x % 2)
    inside = np.clip(x, 0, 2)
    return inner(inside) + (inner(inside, 1) * (x - inside) if outside == "extend" else 0)


@pytest.mark.parametrize("settings", [{"tol": 1e-10}, {"dt": 0.01}], ids=["controlled", "fixed"])
def test_every_interpolation_within_and_beyond_the_ends(settings):
    model = hn.Model(dimensions=2)
    model.add_particle("pointer", mass=1, position=[-3, 0], velocity=[4, 0])
    kinds = [(a, b) for a in ("cubic", "pchip", "linear") for b in ("hold", "extend", "repeat")]
    for a, b in kinds:
        model.add_table(f"{a}_{b}", x=X, y=Y, interpolation=a, outside=b)
        model.add_force(f"{a} {b}", on="pointer", value=[0, f"{a}_{b}(pointer.x)"])
        model.add_parameter(f"{a}_{b}_ahead", f"{a}_{b}(2.4)")
    result = hn.simulate(model, 2, every=0.01, **settings)
    for a, b in kinds:
        assert_allclose(result[f"{a} {b}.fy"], expected(a, b, result["pointer.x"]), atol=1e-12)
        assert model.parameter_values()[f"{a}_{b}_ahead"] == pytest.approx(expected(a, b, np.array(2.4)))


@pytest.mark.parametrize(
    ("outside", "settings"), [("hold", {"dt": 1e-3}), ("repeat", {"method": "radau", "tol": 1e-9})]
)
def test_motion_has_the_splines_own_derivatives(outside, settings):
    spline = CubicSpline(X, Y, bc_type="periodic" if outside == "repeat" else "not-a-knot")
    model = slide({"x": X, "y": Y, "outside": outside}, motion="curve(t)")
    result = hn.simulate(model, 1.9 if outside == "hold" else 4.5, every=0.01, **settings)
    found = [result["guide.position"], result["guide.velocity"], result["guide.effort"] / 2]
    assert_allclose(found, [spline(result["t"], order) for order in range(3)], atol=1e-6)


def test_torque_speed_curve_and_its_sensitivity():
    points = {"x": [0, 80, 140, 160], "y": [150, 250, 200, 0]}
    model = slide(points | {"interpolation": "linear"}, velocity=-30, effort="gain * curve(guide.velocity)")
    found = hn.sensitivity(model, "gain", 2, every=0.1, columns=["guide.velocity"])
    t = found["t"]
    push = lambda _, v: np.interp(v, *points.values()) / 2  # noqa: E731
    speed = solve_ivp(push, (0, 2), [-30], t_eval=t, rtol=1e-12, atol=1e-12).y[0]
    assert_allclose(hn.simulate(model, 2, every=0.1, tol=1e-10)["guide.velocity"], speed, atol=1e-7)
    assert_allclose(found["guide.velocity", "gain"], t * push(t, speed), atol=1e-6)  # the gain only scales the time
    assert not found.notes
    runs = hn.sweep(model, {"gain": [0.5, 1, 2]}, 1, dt=1e-3, every=1, columns=["guide.velocity"])
    assert_allclose(runs["guide.velocity"][:, -1], speed[[5, 10, 20]], rtol=1e-6)


def test_spring_curve_at_rest_and_linearised():
    x = np.linspace(-1, 1, 9)
    model = slide({"x": x, "y": 8 * x**3}, effort="1 - curve(guide.position)", position=0.1)
    pose = hn.equilibrium(model)
    assert pose["guide.position"] == pytest.approx(0.5)
    assert hn.linearize(model, about=pose).stiffness == pytest.approx(6)


@pytest.mark.parametrize("interpolation", ["pchip", "linear"])
def test_narrow_pulse_is_felt_or_flagged(interpolation):
    x = np.linspace(0, 10, 100_001)
    y = 1e4 * (np.arange(len(x)) == 73_331)
    model = slide({"x": x, "y": y, "interpolation": interpolation}, effort="curve(t)")
    assert hn.simulate(model, 10, every=5)["guide.velocity"][-1] == pytest.approx(0.5, rel=1e-5)
    with pytest.warns(hn.HolonomWarning, match="a pulse rose within one step"):
        hn.simulate(model, 10, dt=0.01)


def test_fixed_step_passes_many_knots_in_silence():
    x = np.linspace(0, 2, 20_001)
    model = slide({"x": x, "y": np.cos(3 * x), "interpolation": "linear"}, effort="curve(t)")
    with warnings.catch_warnings(action="error"):
        result = hn.simulate(model, 2, dt=0.01)
    assert_allclose(result["guide.velocity"], np.sin(3 * result["t"]) / 6, atol=1e-7)


def test_long_interp_is_a_table():
    x = np.linspace(0, 1, 300) ** 2
    model = slide({"x": X, "y": Y}, effort=lambda t, _: np.interp(t, x, np.cos(9 * x), right=0))
    result = hn.simulate(model, 1.5, tol=1e-10)
    assert result["guide.velocity"][-1] == pytest.approx(np.trapezoid(np.cos(9 * x), x) / 2, abs=1e-10)


def test_file_survives_saving_pickling_and_an_assembly(tmp_path):
    times = (np.arange(500) + 0.3 * np.sin(np.arange(500))) / 100
    loads = 10 * np.cos(times**2)
    rows = "".join(f"{1e3 * t:.17g};warm;{f / 1e3:.17g}\n" for t, f in zip(times, loads, strict=True))
    (tmp_path / "log.csv").write_text("Rig 4\n\nTime [ms];note;load (kN)\n" + rows.replace(".", ","), "utf-8")
    (tmp_path / "models").mkdir()
    hn.save(
        slide({"file": tmp_path / "log.csv", "columns": ["time", "load"]}, effort="curve(t)"),
        tmp_path / "models/a.toml",
    )
    assert '"../log.csv"' in (tmp_path / "models/a.toml").read_text("utf-8")
    model = hn.Model(dimensions=2)
    model.add_assembly("rig", file=str(tmp_path / "models/a.toml"))
    result = hn.simulate(pickle.loads(pickle.dumps(model)), 4.9, tol=1e-10)
    assert_allclose(
        result["rig.guide.velocity"], CubicSpline(times, loads / 2).antiderivative()(result["t"]), atol=1e-7
    )


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"x": [0, 2, 1], "y": [0, 1, 2]}, "entry 3: x falls from 2 to 1. Sort"),
        ({"x": [0, 1, 1], "y": [0, 1, 2]}, "entry 3: x = 1 is repeated"),
        ({"x": [0, 1], "y": [0, 1, 2]}, "one y for each x"),
        ({"x": [0, "gain"], "y": [0, 1]}, "only y can use parameters"),
        ({"x": [0, 1], "y": [0, "gain"], "interpolation": "pchip"}, "pchip can't use parameters"),
        ({"x": [0, 1], "y": [0, "t"]}, "can't use .t."),
        ({"x": [0, 1, 2], "y": [0, 1, 2], "outside": "repeat"}, "a point that has the first y"),
        ({"x": [0, 1, 2], "y": [0, 1, "gain"], "outside": "repeat"}, "the same parameter for both"),
        ({"x": [0, 1]}, "either x and y"),
        ("a,b\n0,1\n1,\n2,3\n", 'line 3: the cell under "b" is blank'),
        ("a,b\n0,1\n\n1,2\n1,3\n", "line 5: x = 1 is repeated"),
        ("a,b\n0,1\n#DIV/0!,2\n2,3\n", "line 3.*is not a number"),
        ("a,b\n0,1\n#####,2\n2,3\n", "line 3.*is not a number"),
        ("a [mm],b\n#REF!,2\n1,1\n2,3\n", 'line 2: "#REF!" is not a number'),
        ({"x": ["1 mm", "2 kg"], "y": [0, 1]}, "of two kinds"),
        ("a,b,c\n0,1,1\n1,2,1\n", "Name two"),
    ],
)
def test_bad_points_are_named(table, words, tmp_path):
    if isinstance(table, str):
        (tmp_path / "bad.csv").write_text(table, "utf-8")
        table = {"file": tmp_path / "bad.csv"}
    with pytest.raises(hn.InputError, match=f"tables.curve.*{words}"):
        hn.simulate(slide(table, effort="curve(t)"), 1)


@pytest.mark.parametrize(
    ("effort", "words"), [("curv(t)", 'Did you mean "curve"'), ("curve", "Call it"), ("curve(t, 1)", "one argument")]
)
def test_bad_calls_are_named(effort, words):
    with pytest.raises(hn.InputError, match=f"joints.guide.effort.*{words}"):
        hn.simulate(slide({"x": X, "y": Y}, effort=effort), 1)


@pytest.mark.parametrize("interpolation", ["cubic", "linear"])
def test_points_that_use_parameters_are_swept_and_differentiated(interpolation):
    def impulse(gain, second):
        y = [0, second, gain, 0.05, -gain / 2, 0]
        return CubicSpline(X, y).integrate(0, 2) if interpolation == "cubic" else np.trapezoid(y, X)

    table = {"x": X, "y": [0, 0.02, "gain", 0.05, "-gain / 2", 0], "interpolation": interpolation}
    model, keys = slide(table, effort="2 * curve(t)", position="curve(0.5)"), {"columns": ["sled.x", "sled.vx"]}
    runs = hn.sweep(model, {"gain": [1, 3], "curve.y.1": [0.02, -1]}, 2, tol=1e-10, workers=1, **keys)
    assert_allclose(runs["sled.x"][:, 0], [1, 3])
    assert_allclose(runs["sled.vx"][:, -1], [impulse(1, 0.02), impulse(3, -1)], atol=1e-8)
    slope = hn.sensitivity(model, "gain", 2, **keys)["sled.vx", "gain"][-1]
    assert slope == pytest.approx(impulse(2, 0.02) - impulse(1, 0.02), rel=1e-6)


def test_a_varied_table_may_repeat_within_rounding():
    table = {"x": [0, 1, 2, 3], "y": [0, "gain", -1, np.sin(2 * np.pi)], "outside": "repeat"}
    model = slide(table)
    model.set("sled.mass", "1 + curve(3)")
    assert hn.check(model).masses["sled"] == 1


@pytest.mark.parametrize(("header", "mass"), [("y,x", 1.5), ("Y [m],X [m]", 1.5), ("x,y", 3), ("time,x", 3)])
def test_two_columns_are_taken_in_order_unless_they_are_headed_y_and_x(header, mass, tmp_path):
    (file := tmp_path / "curve.csv").write_text(f"{header}\n0,0\n1,2\n2,4\n", "utf-8")
    model = slide({"file": str(file)})
    model.set("sled.mass", "1 + curve(1)")
    assert hn.check(model).masses["sled"] == pytest.approx(mass)
