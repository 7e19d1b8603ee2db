"""A spring's tension, reactions against a body, and bushings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_simpson, solve_ivp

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
