"""Beams at rest and their modes, against closed forms and the rod's equations solved by shooting."""

import numpy as np
import pytest
from beam_models import RUBBER, STEEL, circle, held_beam, point_of, rectangle, soft_pendulum
from numpy.testing import assert_allclose

import holonom as hn

CANTILEVER_ROOTS = np.array([1.875104068712, 4.694091132974, 7.854757438238])
SLENDER = {"axial": 1e9, "shear": 1e12, "bending": 1, "mass_per_length": 1, "inertia_per_length": 1e-10}


def loaded(model, value, type="force", **keys):
    model.add_force(type, type, on="rod.end", value=value, **keys)
    return model


def test_small_loads_give_the_textbook_deflections_forces_and_stress():
    model = held_beam([0, 1, 0], up=[0, 0, 1], section=rectangle(0.01, 0.015), **STEEL)
    pose = hn.equilibrium(loaded(model, [-0.02, 0.01, -0.03]))
    pull, side, lift = 0.01, 0.02, -0.03
    area, about_y, about_z = 0.01 * 0.015, 0.01 * 0.015**3 / 12, 0.015 * 0.01**3 / 12
    shear = 10 * 1.3 / 15.3 * area * 210e9 / 2.6
    sag = np.array([-side, lift]) * (1 / (3 * 210e9 * np.array([about_z, about_y])) + 1 / shear)
    assert_allclose([pose["rod.end.x"], pose["rod.16.z"]], sag, rtol=2e-5)  # the pull stiffens it by so much
    assert_allclose(point_of(pose, "root", ["tx", "ty", "tz"]), [0.03, 0, -0.02], atol=1e-5)
    arm = 1 - 8.5 / 16
    inside = point_of(pose, "rod.8", ["axial", "shear_y", "shear_z", "torque", "moment_y", "moment_z"])
    assert_allclose(inside, [pull, side, lift, 0, -lift * arm, side * arm], atol=2e-6)
    stress = pull / area + np.array([31 / 32, arm]) * (-lift * 0.0075 / about_y + side * 0.005 / about_z)
    assert_allclose([pose["rod.stress"], pose["rod.8.stress"]], stress, rtol=2e-5)


@pytest.mark.parametrize(
    ("section", "constant", "modulus"),
    [
        # Roark's table for a rectangle of sides 2 to 1: J = 0.229 a b³, and τ = T / 0.246 a b².
        (rectangle(0.02, 0.01), 0.22868 * 0.02 * 0.01**3, 0.24588 * 0.02 * 0.01**2),
        (rectangle(0.01, 0.02), 0.22868 * 0.02 * 0.01**3, 0.24588 * 0.02 * 0.01**2),
        ({"type": "tube", "radius": 0.02, "wall": 0.01}, np.pi / 2 * 15e-8, np.pi / 2 * 15e-8 / 0.02),
    ],
)
def test_a_section_twists_as_saint_venant_found(section, constant, modulus):
    pose = hn.equilibrium(loaded(held_beam([1, 0, 0], elements=2, section=section, **STEEL), [5, 0, 0], "torque"))
    assert pose["rod.end.roll"] == pytest.approx(5 / (210e9 / 2.6 * constant), rel=1e-4)
    assert pose["rod.stress"] == pytest.approx(np.sqrt(3) * 5 / modulus, rel=1e-4)


def test_the_elastica_converges_at_the_fourth_order():
    tips = []
    for elements in (4, 8, 32):
        pose = hn.equilibrium(loaded(held_beam([1, 0], elements=elements, **SLENDER), [0, -3]))
        tips.append(point_of(pose, "rod.end", ["x", "y", "angle"]))
    assert pose.stability == "stable"
    assert_allclose(tips[2], [0.7455798, -0.6032534, -0.9860169], atol=2e-7)  # by elliptic integrals
    assert np.log2(np.abs(tips[0] - tips[2]).max() / np.abs(tips[1] - tips[2]).max()) > 3.8


def test_a_curved_cantilever_bends_and_twists_at_the_fourth_order():
    """Bathe and Bolourchi's bend of 45°."""
    keys = {"axial": 1e7, "shear": 5e6, "bending": 833333.33, "torsion": 833333.33, "mass_per_length": 1}
    errors = []
    for count in (4, 8):
        turn = np.linspace(0, np.pi / 4, count + 1)
        points = 100 * np.c_[np.sin(turn), 1 - np.cos(turn), 0 * turn]
        model = held_beam(points=points, up=[0, 0, 1], inertia_per_length=[0.16, 0.08, 0.08], **keys)
        move = point_of(hn.equilibrium(loaded(model, [0, 0, 600])), "rod.end", "xyz") - points[-1]
        errors.append(np.abs(move - [-23.560240, -13.604521, 53.474859]).max())
    assert errors[1] < 1e-3
    assert np.log2(errors[0] / errors[1]) > 3.6


def test_a_moment_rolls_a_rod_into_a_circle_and_too_few_elements_are_told():
    moment = 2 * np.pi * 1e8 * np.pi * 0.005**4 / 4
    model = held_beam([1, 0, 0], elements=12, section=circle(0.005), **RUBBER)
    pose = hn.equilibrium(loaded(model, [0, -0.6 * moment, 0.8 * moment], "torque"))
    turn = np.linspace(0, 2 * np.pi, 13)
    ring = (np.outer(np.sin(turn), [1, 0, 0]) + np.outer(1 - np.cos(turn), [0, 0.8, 0.6])) / (2 * np.pi)
    assert_allclose([point_of(pose, f"rod.{i}", "xyz") for i in range(13)], ring, atol=1e-9)
    assert pose["energy.potential"] == pytest.approx(np.pi * moment)
    assert pose["rod.stress"] == pytest.approx(1e8 * 0.005 * 2 * np.pi)
    model.set("rod.elements", 5)
    with pytest.warns(hn.HolonomWarning, match=r"beams.rod: one element bends or twists by 72°.*more elements"):
        hn.equilibrium(model)


def strut(share):
    model = held_beam([0, 1], "revolute", **SLENDER)
    model.add_body("head", mass=1, inertia=0.01, position=[0, 1])
    model.add_joint("top", "revolute", between=["head", "rod.end"], at=[0, 1])
    model.add_joint("guide", "prismatic", between=["ground", "head"], at=[0, 1], axis=[0, 1], effort=-share * np.pi**2)
    return model


def test_a_strut_softens_under_load_and_buckles_at_eulers():
    for share, stability in (0.999, "stable"), (1.001, "unstable"):
        pose = hn.equilibrium(strut(share), nearest=True)
        assert (pose.stability, pose["rod.8.axial"]) == (stability, pytest.approx(-share * np.pi**2))
    model = strut(0.75)
    for modes in (None, 3):
        linear = hn.linearize(model, about=hn.equilibrium(model), modes=modes)
        assert linear.frequencies[0] == pytest.approx(np.pi / 2 * np.sqrt(1 - 0.75), rel=2e-4)
    buckled = hn.equilibrium(strut(1.15172))  # 4 K(sin 30°)² / π²: the elastica whose ends turn by 60°
    assert (buckled.stability, abs(buckled["rod.0.angle"] - np.pi / 2)) == ("stable", pytest.approx(np.pi / 3, 1e-4))


def test_an_imperfect_column_buckles_towards_its_side_load():
    for side in (1e-3, -1e-3):
        pose = hn.equilibrium(loaded(held_beam([0, 1], elements=8, **SLENDER), [side, -4]))
        assert pose.stability == "stable"
        assert pose["rod.end.x"] * np.sign(side) > 0.7


def test_a_follower_force_flutters_at_becks_load():
    for force, stability in (19.9, "stable"), (20.2, "unstable"):
        assert hn.equilibrium(loaded(held_beam([1, 0], **SLENDER), [-force, 0], frame="local")).stability == stability


@pytest.mark.parametrize(("material", "radius"), [(RUBBER, 0.002), (STEEL, 1e-4)])
def test_a_thin_cable_hangs_as_the_elastic_catenary(material, radius):
    weight, axial = material["density"] * 9.81 * np.pi * radius**2, material["young"] * np.pi * radius**2
    pull = 5 * weight
    model = held_beam([10, 0], "revolute", [0, -9.81], elements=40, section=circle(radius), **material)
    model.add_body("trolley", mass=0.1, inertia=1e-4, position=[10, 0])
    model.add_joint("hook", "revolute", between=["trolley", "rod.end"], at=[10, 0])
    model.add_joint("rail", "prismatic", between=["ground", "trolley"], at=[10, 0], axis=[1, 0], effort=pull)
    pose, s = hn.equilibrium(model), np.linspace(-5, 5, 41)
    x, y = 5 * np.arcsinh(s / 5) + pull * s / axial, np.hypot(5, s) + weight * s**2 / (2 * axial)
    assert_allclose([point_of(pose, f"rod.{i}") for i in range(41)], np.c_[x - x[0], y - y[0]], atol=1e-3)
    assert_allclose(point_of(pose, "root", ["fx", "fy"]), [-pull, 5 * weight], rtol=1e-4)


def test_a_hinged_beam_hangs_down_rests_on_its_limit_or_is_held():
    model = held_beam([1, 0], "revolute", [0, -9.81], elements=6, section=circle(0.01), **STEEL)
    weight = 7850 * np.pi * 1e-4 * 9.81
    assert hn.equilibrium(model)["root.position"] == pytest.approx(-np.pi / 2)
    held = hn.equilibrium(model, hold="root")
    assert held["root.effort"] == pytest.approx(weight / 2, rel=1e-5)
    assert held["rod.end.y"] == pytest.approx(-weight / (8 * 210e9 * np.pi * 1e-8 / 4), rel=1e-3)
    model.set("root.position", 1.2)
    upright = hn.equilibrium(model, nearest=True)
    assert (upright.stability, upright["root.position"]) == ("unstable", pytest.approx(np.pi / 2))
    model.set("root.limits", [-1, 2])
    assert hn.equilibrium(model)["root.position"] == pytest.approx(-1)
    model.remove("root")
    with pytest.raises(hn.SimulationError, match=r"nothing balances the forces on beams.rod"):
        hn.equilibrium(model)
    model.gravity = None
    assert hn.equilibrium(model).stability == "neutral"


def test_a_stiff_bar_and_a_thin_wire_both_swing_down():
    for radius in (0.05, 1e-4):
        pose = hn.equilibrium(held_beam([1, 0], "revolute", [0, -9.81], elements=50, section=circle(radius), **STEEL))
        assert_allclose(point_of(pose, "rod.end"), [0, -1 - 7850 * 9.81 / (2 * 210e9)], atol=1e-10)


def test_the_frequencies_converge_at_the_fourth_order():
    errors = []
    for elements in (8, 16):
        found = hn.linearize(held_beam([1, 0], elements=elements, **SLENDER)).frequencies[:3]
        errors.append(np.abs(found * 2 * np.pi / CANTILEVER_ROOTS**2 - 1))
    assert errors[1].max() < 2e-4
    assert np.log2(errors[0].max() / errors[1].max()) > 3.5


def test_a_stubby_free_beam_has_six_rigid_modes_and_then_timoshenkos():
    keys = {"axial": 6e7, "shear": 2e7, "bending": [4e4, 1.6e5], "torsion": 3e4, "mass_per_length": 3}
    model = held_beam([0.6, 0, 0.8], None, elements=200, up=[0, 1, 0], inertia_per_length=[3e-3, 6e-4, 2.4e-3], **keys)
    bending = [404.2965, 1074.5058, 2002.9829, 771.9556, 1888.5761]
    right = np.sort([*bending, np.sqrt(3e4 / 3e-3) / 2, np.sqrt(6e7 / 3) / 2])
    found = hn.linearize(model).frequencies
    assert len(found) == 30
    assert_allclose(found[:13], [0] * 6 + list(right), rtol=2e-4)


def test_the_lowest_modes_respond_as_the_whole_model_does():
    model = soft_pendulum(10)
    model.add_parameter("push", 0)
    model.set("rod.damping", 1e-3)
    loaded(model, ["push", 0])
    pose, responses = hn.equilibrium(model), []
    for modes in (None, 12):
        linear = hn.linearize(model, ["root.effort", "push"], ["rod.end.x", "rod.5.vx"], about=pose, modes=modes)
        responses.append(linear.C @ np.linalg.solve(5j * np.eye(len(linear.A)) - linear.A, linear.B) + linear.D)
    assert_allclose(*responses, rtol=2e-3)
    with pytest.warns(hn.HolonomWarning, match="not steady"):
        hn.linearize(model, modes=3)
    with pytest.raises(hn.InputError, match=r"the outputs root.fx are not decided by positions"):
        hn.linearize(model, outputs=["root.fx"], modes=3)


def test_a_small_load_on_a_stiff_beam_is_told_to_be_out_of_balance():
    model = held_beam([0.3, 0, 0], elements=2, section=rectangle(0.04, 0.002), damping=1e-3, **STEEL)
    assert hn.linearize(model).steady
    model.add_force("load", on="rod.end", value=[0, 0, 0.1])
    with pytest.warns(hn.HolonomWarning, match="not steady"):
        assert not hn.linearize(model).steady
    assert hn.linearize(model, about=hn.equilibrium(model)).steady
