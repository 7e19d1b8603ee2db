"""Units in values."""

import math
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import holonom as hn
from holonom.model.validation import validate

MODEL = """
dimensions = 2
parameters.L = "4 mm"
bodies.slide = { mass = "30 kg", inertia = 1, position = ["5 cm", 0] }
bodies.rotor = { density = "2 g/cm^2", shape = { type = "sphere", radius = "2 in" } }
joints.shaft = { type = "revolute", between = ["ground", "rotor"], velocity = "1500 rpm", effort = "0 Nm" }
run = { until = "50 ms", tol = 1e-10 }

[joints.guide]
type = "prismatic"
between = ["ground", "slide"]
axis = [1, 0]
stiffness = "3 kN/mm"
position = "25 mm"
rest_position = "2 * L + 5 [mm]"
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.toml").write_text(MODEL, "utf-8")
    return hn.load(tmp_path / "model.toml")


def test_values_reach_si_and_are_saved_as_written(model, tmp_path):
    hn.save(model, tmp_path / "again.toml")
    assert 'stiffness = "3 kN/mm"' in (tmp_path / "again.toml").read_text("utf-8")
    outer = hn.Model(dimensions=2)
    outer.add_assembly("a", file=str(tmp_path / "again.toml"), position=["1 ft", 0], angle="0.25 rev")
    result = hn.simulate(outer, "50 ms", tol=1e-10)
    t = result["t"]
    assert t[-1] == pytest.approx(0.05)
    assert_allclose(result["a.shaft.position"], 50 * np.pi * t, atol=1e-8)
    assert_allclose(result["a.slide.y"], 0.063 + 0.012 * np.cos(np.sqrt(3e6 / 30) * t), atol=2e-8)
    assert_allclose(result["a.slide.x"], 0.3048)


@pytest.mark.parametrize(
    ("written", "si"),
    [
        ("-2.5e1mm", -0.025),
        ("3 nm", 3e-9),
        ("3 Nm", 3),
        ("2 kNm", 2000),
        ("60 RPM", math.tau),
        ("9.81 m/s2", 9.81),
        ("4 kg·mm²", 4e-6),
        ("180 deg/s", math.pi),
        ("60 L/min", 1e-3),
        ("200 bar", 2e7),
        ("80 %", 0.8),
        ("2 [mm]^2", 4e-6),
    ],
)
def test_parameter_takes_any_unit(written, si):
    assert hn.Model(parameters={"x": written}).parameters["x"] == pytest.approx(si)


def test_what_was_an_expression_stays_one():
    values = hn.Model(parameters={"s": 2, "m": 3, "a": "180 deg/s", "b": "10 / s", "c": "2 m"}).parameter_values()
    assert [values[name] for name in "abc"] == pytest.approx([math.pi / 2, 5, 2])
    with pytest.warns(hn.HolonomWarning, match="g is taken as a unit"):
        hn.Model(parameters={"g": 9.81, "load": "2 g"})


@pytest.mark.parametrize(
    ("path", "written", "words"),
    [
        ("slide.mass", "30 mm", "bodies.slide.mass: is in kg"),
        ("guide.position", "25 rpm", "joints.guide.position: is in m,"),
        ("shaft.position", "25 mm", "joints.shaft.position: is in rad,"),
        ("shaft.velocity", "50 Hz", "is in rad/s"),
        ("shaft.effort", "2 t", "put a \\* before it"),
        ("guide.rest_position", "L + 5 [kg]", '"kg"'),
        ("rotor.density", "7850 kg/m^3", "is in kg/m\\^2"),
        ("rotor.shape.radius", "2 N", "radius: is in m"),
        ("gravity.y", "-9.81 m/s", "gravity: is in m/s\\^2"),
        ("slide.mass", "30 kilo", "A unit is written as"),
        ("slide.mass", "30 [degC]", "has an offset"),
    ],
)
def test_wrong_units_are_refused(model, path, written, words):
    with pytest.raises(hn.InputError, match=words):
        model.set(path, written)
        hn.simulate(model)


def test_contact_stiffness_goes_by_its_exponent(model):
    model.set_contact(stiffness="2 kN/mm^1.5")
    model.add_parameter("same", "2 kN/mm^1.5")
    assert model.parameters["same"] == pytest.approx(2e3 * 1e3**1.5)
    validate(model)
    model.set_contact(exponent=1)
    with pytest.raises(hn.InputError, match=r"contact\.stiffness: is in N/m"):
        validate(model)


def test_arguments_of_the_wrong_kind_are_refused(model):
    with pytest.raises(hn.InputError, match="until: is in s"):
        hn.simulate(model, "60 mm")
    with pytest.raises(hn.InputError, match="speed: is in rad/s"):
        hn.size(model, "shaft", speed="60 mm/s")
    with pytest.raises(hn.InputError, match="rotor: is in kg m"):
        hn.size(model, "shaft", speed=1, rotor="5 g")


@pytest.mark.parametrize("design", [dict, hn.grid, lambda values: hn.samples(values, 3)])
def test_a_sweeps_values_of_the_wrong_kind_are_refused(model, design):
    with pytest.raises(hn.InputError, match=r"joints\.guide\.stiffness: is in N/m"):
        hn.sweep(model, design({"guide.stiffness": ["3 kN/mm", "4000 kN"]}))


def test_model_with_no_units_does_not_import_pint():
    script = "import sys, holonom; holonom.load('pendulum'); sys.exit('pint' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
