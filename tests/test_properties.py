"""Laws that hold for any mechanism, tried on random ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import FORMS, assert_same_columns, random_mechanism

import holonom as hn

seeds, dimensions = st.integers(0, 10**6), st.sampled_from([2, 3])


@settings(max_examples=8)
@given(seeds, dimensions, st.booleans())
def test_unrolled_and_looped_agree(seed, dimensions, loop):
    model = random_mechanism(seed, dimensions, loop=loop)
    runs = [hn.simulate(model, 0.3, dt=0.002, every=0.1, **FORMS[form]) for form in ("unrolled", "looped")]
    assert [run.summary.compiled for run in runs] == ["unrolled", "looped"]
    assert_same_columns(*runs, 1e-9)


@settings(max_examples=10)
@given(seeds, dimensions, st.booleans())
def test_joint_and_cartesian_coordinates_agree(seed, dimensions, loop):
    model = random_mechanism(seed, dimensions, 4, loop)
    runs = [hn.simulate(model, 0.5, tol=1e-12, every=0.1, **FORMS[form]) for form in ("joint", "looped")]
    assert [run.summary.coordinates for run in runs] == ["joint", "cartesian"]
    assert_same_columns(*runs, 1e-8)


@settings(max_examples=10)
@given(seeds, dimensions, st.booleans())
def test_energy_balances_and_joints_stay_closed(seed, dimensions, loop):
    summary = hn.simulate(random_mechanism(seed, dimensions, 4, loop), 1, tol=1e-11, columns=[]).summary
    assert summary.energy_error < 1e-8 * summary.energy_scale + 1e-11
    assert (summary.position_drift or 0) < 1e-12


@settings(max_examples=6)
@given(seeds)
def test_the_ground_reactions_are_what_changes_the_momentum(seed):
    model = random_mechanism(seed, 3, loop=True)
    for name in list(model.forces):
        model.remove(name)
    for name, body in model.bodies.items():
        model.add_probe(f"center {name}", on=name, point=body.center_of_mass)
    result = hn.simulate(model, 0.2, every=0.1, options={"compile": "looped"})
    signs = {name: (j.between[0] == "ground") - (j.between[1] == "ground") for name, j in model.joints.items()}
    for axis, gravity in zip("xyz", model.gravity, strict=True):
        inertial = sum(body.mass * (result[f"center {name}.a{axis}"] - gravity) for name, body in model.bodies.items())
        np.testing.assert_allclose(sum(s * result[f"{name}.f{axis}"] for name, s in signs.items()), inertial, atol=1e-6)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_larger_mechanism_runs_in_lanes_with_gather_and_scatter(dimensions):
    model = random_mechanism(1, dimensions, bodies=120)
    summary = hn.simulate(model, 0.1, tol=1e-10, columns=[], **FORMS["looped"]).summary
    assert summary.energy_error < 1e-8 * summary.energy_scale


@settings(max_examples=20)
@given(seeds, dimensions)
def test_a_saved_model_loads_the_same(tmp_path_factory, seed, dimensions):
    model, file = random_mechanism(seed, dimensions, loop=True), tmp_path_factory.mktemp("saved") / "m.toml"
    model.add_probe('a "naïve" 点.1\n', on="b0")
    hn.save(model, file)
    assert list(hn.load(file).parts()) == list(model.parts())
