"""A spring's tension, reactions against a body, and bushings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_simpson, solve_ivp
from scipy.linalg import block_diag, eigh
from scipy.spatial.transform import Rotation

import holonom as hn


def vectors(result, prefix, keys="xyz"):
    return np.column_stack([result[prefix + key] for key in keys])


def bob_on_springs():
    model = hn.Model(dimensions=2, gravity=[0, -9.81])
    model.add_particle("bob", mass=2, position=[0.3, -0.4], velocity=[1, -2])
    model.add_spring("damper", between=["ground", "bob"], tension="3 * damper.rate * abs(damper.rate)")
    model.add_spring("coil", between=["ground", "bob"], stiffness=100, tension="4000 * (coil.length - 0.5)^3")
    return model


def test_hardening_spring_and_quadratic_damper():
    model = bob_on_springs()
    model.add_state("impulse", rate="coil.tension")
    result = hn.simulate(model, 2, tol=1e-10)

    def pulls(state):
        length = np.hypot(state[0], state[1])
        rate = (state[0] * state[2] + state[1] * state[3]) / length
        return length, rate, 100 * (length - 0.5) + 4000 * (length - 0.5) ** 3, 3 * rate * abs(rate)

    def rates(_, state):
        length, _, coil, damper = pulls(state)
        return *state[2:4], *([0, -9.81] - (coil + damper) * state[:2] / length / 2), coil

    states = solve_ivp(rates, (0, 2), [0.3, -0.4, 1, -2, 0], "DOP853", result["t"], rtol=1e-12, atol=1e-12).y
    assert_allclose(
        [result[name] for name in ("damper.rate", "coil.tension", "damper.tension")], pulls(states)[1:], atol=1e-4
    )
    assert_allclose([result["bob.x"], result["bob.y"], result["impulse"]], states[[0, 1, 4]], atol=1e-6)


def test_tension_can_not_use_itself():
    model = bob_on_springs()
    model.set("coil.tension", "damper.tension")
    model.set("damper.tension", "2 * coil.tension")
    with pytest.raises(hn.InputError, match="depends on this very key"):
        hn.simulate(model, 1)


def test_reactions_keep_the_momenta():
    model = hn.Model()
    model.add_body("tug", mass=2, inertia=[0.2, 0.3, 0.4], position=[1, 0, 0], velocity=[0, 0.5, 0])
    model.add_body("barge", mass=5, inertia=[1, 1.5, 2], position=[0, 0.5, 0.2], angular_velocity=[0, 0, 1])
    model.add_force("push", on="tug", against="barge", point=[0.1, 0.2, 0], value=["cos(2 * t)", 1, "-t"])
    model.add_force("twist", "torque", on="tug", against="barge", value=[0.2, "-0.3 * t", 0.1], frame="local")
    result = hn.simulate(model, 2, every=0.001, tol=1e-10)
    t, energy = result["t"], result["energy.kinetic"]
    assert_allclose(vectors(result, "push.f"), np.column_stack([np.cos(2 * t), 1 + 0 * t, -t]), atol=1e-9)
    assert_allclose(
        cumulative_simpson(result["push.power"] + result["twist.power"], x=t, initial=0), energy - energy[0], atol=1e-5
    )
    assert_allclose(vectors(result, "momentum.") - [0, 1, 0], 0, atol=1e-6)
    assert_allclose(vectors(result, "momentum.l") - [0, 0, 3], 0, atol=3e-6)
    model.set("push.against", "tug")
    with pytest.raises(hn.InputError, match="its own reaction"):
        hn.simulate(model, 1)


def test_skew_bushing_has_the_frequencies_of_its_stiffness():
    model = hn.Model()
    model.add_body("block", mass=12, inertia=[0.2, 0.35, 0.5], position=[0, 0, 0.3])
    gains = {"stiffness": [2e4, 5e4, "90 N/mm"], "angular_stiffness": [300, 700, 1200]}
    model.add_force(
        "mount", "bushing", between=["ground", "block"], at=[0.1, -0.05, 0.1], rpy=[0.3, -0.5, 0.8], **gains
    )
    axes = Rotation.from_euler("xyz", [0.3, -0.5, 0.8]).as_matrix()
    carry = np.eye(6)
    carry[:3, 3:] = np.cross(np.eye(3), [0.1, -0.05, -0.2]).T
    deflection = block_diag(axes.T, axes.T) @ carry
    stiffness = deflection.T @ np.diag([2e4, 5e4, 9e4, 300, 700, 1200]) @ deflection
    right = np.sqrt(eigh(stiffness, np.diag([12, 12, 12, 0.2, 0.35, 0.5]), eigvals_only=True)) / (2 * np.pi)
    assert_allclose(hn.linearize(model).frequencies, right, atol=1e-6)


@pytest.mark.parametrize("coordinates", ["cartesian", "joint"])
def test_bushing_twists_far_and_reports_its_reaction(coordinates):
    model, inertia = hn.Model(), np.array([0.1, 0.15, 0.2])
    model.add_body("a", mass=3, inertia=[0.2, 0.3, 0.4], angular_velocity=[-1, 0.5, 0])
    model.add_body("b", mass=2, inertia=inertia, position=[0.5, 0, 0], angular_velocity=[8, -3, 4])
    gains = {"stiffness": [100, 250, 400], "angular_stiffness": [1, 2, 3.5]}
    model.add_force("rubber", "bushing", between=["a", "b"], at=[0.3, 0.1, 0], rpy=[0.4, 0.2, -0.6], **gains)
    result = hn.simulate(model, 3, tol=1e-10, coordinates=coordinates)
    a, b = (Rotation.from_quat(vectors(result, name + ".q", "xyzw")) for name in "ab")
    axes, arm = Rotation.from_euler("xyz", [0.4, 0.2, -0.6]), b.apply([-0.2, 0.1, 0])
    offset = (a * axes).inv().apply(vectors(result, "b.") + arm - vectors(result, "a.") - a.apply([0.3, 0.1, 0]))
    twist = ((a * axes).inv() * b * axes).as_rotvec()
    assert np.linalg.norm(twist, axis=1).max() > np.radians(100)
    assert_allclose(result["energy.potential"], (offset**2 @ [100, 250, 400] + twist**2 @ [1, 2, 3.5]) / 2, atol=1e-6)
    assert_allclose(result["energy.total"], 5.6125, atol=1e-6)
    assert_allclose(vectors(result, "momentum.l") - [0.6, -0.3, 0.8], 0, atol=1e-6)
    force, (spin, alpha) = vectors(result, "rubber.f"), (b.inv().apply(vectors(result, x)) for x in ("b.w", "b.alpha"))
    assert_allclose(force, 2 * vectors(result, "b.a"), atol=1e-7)
    euler = b.apply(inertia * alpha + np.cross(spin, inertia * spin))
    assert_allclose(vectors(result, "rubber.t") + np.cross(arm, force), euler, atol=1e-7)


def test_stiff_plane_bushing_settles_under_a_fixed_step():
    model = hn.Model(dimensions=2, gravity=[0, -10])
    model.add_body("block", mass=1, inertia=0.01, position=[0.1, 0], angle=0.4)
    gains = {"stiffness": [1e7, 4e7], "damping": 3e3, "angular_stiffness": 1e5, "angular_damping": 100}
    model.add_force("mount", "bushing", between=["ground", "block"], at=[0, 0], angle="90 deg", **gains)
    result = hn.simulate(model, 0.5, method="moreau-jean", dt=1e-3)
    found = [result[name][-1] for name in ("mount.fy", "mount.tz", "block.y")]
    assert_allclose(found, [10, 1, -10 / 1e7 - 0.1 / 1e5], rtol=1e-4)
