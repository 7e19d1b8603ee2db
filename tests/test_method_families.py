"""What each family of methods is for: stiffness, long runs, and position-based dynamics."""

import math
import runpy

import numpy as np
import pytest
from mechanisms import DATA, G, free_fall, parallelogram, plane_model, random_mechanism, rod_pendulum

import holonom as hn
from holonom.examples import all_examples
from holonom.methods.catalogue import METHODS
from holonom.methods.method import Feature

pytestmark = pytest.mark.filterwarnings("ignore:.*(energy balance|constraints drifted|whole inertia)")


def fixed(method, dt):
    return {"method": method.name, "dt": None if method.adaptive else dt if method.order > 1 else dt / 20}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_redundant_constraints(method):
    for model, column in ((hn.load("bricard"), "P2.x"), (parallelogram(dimensions=3), "pin.x")):
        exact, found = (
            hn.simulate(model, 2, every=0.1, columns=[column], **keys) for keys in ({}, fixed(method, 5e-4))
        )
        np.testing.assert_allclose(found[column], exact[column], atol=5e-3 if method.order == 1 else 1e-4)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_random_mechanism_with_drives_and_dampers(method, dimensions):
    model = random_mechanism(3, dimensions, 4, loop=True)
    for name, joint in list(model.joints.items()):
        if joint.armature and Feature.ARMATURE not in method.honours:
            model.update("joints", name, {"armature": None})
    exact, found = (hn.simulate(model, 0.5, every=0.1, columns=["b3.x"], **keys) for keys in ({}, fixed(method, 5e-4)))
    tolerance = 1e-2 if method.order == 1 else 1e-4
    np.testing.assert_allclose(found["b3.x"], exact["b3.x"], atol=tolerance)
    assert found.summary.energy_error < tolerance * found.summary.energy_scale


@pytest.mark.parametrize("method", ["rattle", "variational"])
def test_geometric_methods_pass_singular_poses(method):
    model = hn.load("double-four-bar")
    exact, found = (hn.simulate(model, 5, columns=["B0.x"], **keys) for keys in ({}, {"method": method, "dt": 1e-3}))
    np.testing.assert_allclose(found["B0.x"], exact["B0.x"], atol=2e-3)


def test_a_method_names_what_it_cannot_honour():
    with pytest.raises(hn.InputError, match=r"rattle can't honour armature.*joints\.pivot.*radau"):
        hn.simulate(rod_pendulum(armature=1), 1, method="rattle", dt=0.01)


def very_stiff_pendulum():
    model = plane_model()
    length = 1 + G * math.cos(1) / 1e11
    model.add_particle("bob", mass=1, position=[length * math.sin(1), -length * math.cos(1)])
    model.add_spring("spring", between=["ground", "bob"], stiffness=1e11, damping=1e9, rest_length=1)
    rigid = plane_model()
    rigid.add_particle("bob", mass=1, position=[math.sin(1), -math.cos(1)])
    rigid.add_joint("spring", "distance", between=["ground", "bob"])
    return model, hn.simulate(rigid, 5, every=0.025)


@pytest.mark.parametrize(
    "settings", [{"tol": 1e-6}, {"method": "bdf", "tol": 1e-8}, {"method": "generalized-alpha", "dt": 1e-3}]
)
def test_a_very_stiff_spring_acts_as_a_rod(settings):
    model, rigid = very_stiff_pendulum()
    result = hn.simulate(model, 5, every=0.025, **settings)
    np.testing.assert_allclose(result["bob.x"], rigid["bob.x"], atol=1e-4)
    np.testing.assert_allclose(result["spring.tension"][2:], rigid["spring.tension"][2:], atol=1e-2)
    assert "method" in settings or (result.summary.method, result.summary.steps <= 2000) == ("radau", True)


def test_auto_turns_implicit_for_the_stiff_problem_only():
    methods = [
        hn.simulate(hn.load(DATA / "problems" / name / "model.toml"), columns=[]).summary.method
        for name in ("stiff-spring-pendulum", "spring-pendulum")
    ]
    assert methods == ["radau", "dop853"]


def robertson(t, y):
    return [-0.04 * y[0] + 1e4 * y[1] * y[2], 0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]


@pytest.mark.filterwarnings("ignore:f can't be compiled")
@pytest.mark.parametrize("f", [robertson, lambda t, y: robertson(t, [float(x) for x in y])], ids=["traced", "called"])
@pytest.mark.parametrize("method", ["auto", "radau", "bdf"])
def test_stiff_odes_against_scipy(method, f):
    from scipy.integrate import solve_ivp

    result = hn.solve_ode(f, (0, 1e4), [1, 0, 0], method, tol=1e-9)
    peer = solve_ivp(robertson, (0, 1e4), [1, 0, 0], "Radau", rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(result.y[:, -1], peer.y[:, -1], rtol=1e-5)
    assert result.summary.steps < 2000


def oscillator(stiffness):
    model = hn.Model(dimensions=2)
    model.add_body("b", mass=1, inertia=1)
    model.add_joint("j", "prismatic", between=["ground", "b"], axis=[1, 0], stiffness=stiffness, position=1)
    return model


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_generalized_alpha_has_its_spectral_radius(rho):
    model = hn.Model(dimensions=2)
    model.add_particle("p", mass=1, position=[1, 0])
    model.add_force("spring", on="p", value=["-1e8 * p.x", 0])
    steps = int(-14 / math.log(rho))
    result = hn.simulate(model, steps, method="generalized-alpha", dt=1, options={"spectral_radius": rho})
    # The amplification matrix has a triple root at −ρ, so the motion goes as a quadratic in n times (−ρ)ⁿ.
    scaled = result["p.vx"][1:] / (-rho) ** np.arange(steps)
    assert np.abs(np.diff(scaled[:12], 3)).max() < 1e-3 * np.abs(scaled[:12]).max()


def test_newmark_at_one_half_keeps_energy_and_warns_with_constraints():
    model = free_fall()
    model.add_spring("s", between=["ground", "ball"], stiffness=50, rest_length=0)
    assert hn.simulate(model, 50, method="newmark", dt=0.1).summary.energy_error < 1e-8
    with pytest.warns(hn.HolonomWarning, match="unstable"):
        hn.simulate(rod_pendulum(), 0.1, method="newmark", dt=0.01, options={"gamma": 0.5})


@pytest.mark.parametrize("dt", [1e-3, 1e-6, 1e-9])
def test_index_three_stays_well_conditioned_at_small_steps(dt):
    result = hn.simulate(parallelogram(), 50 * dt, method="generalized-alpha", dt=dt)
    assert result["A.acceleration"][-1] == pytest.approx(result["A.acceleration"][0], rel=0.01)
    assert result["A.velocity"][-1] == pytest.approx(result["A.acceleration"][0] * 50 * dt, rel=0.01, abs=1e-14 / dt)


@pytest.mark.parametrize("method", ["implicit-euler", "radau", "generalized-alpha"])
def test_a_step_that_fails_is_retried_smaller(method):
    result = hn.simulate(hn.load("heavy-top"), 1, every=0.5, method=method, dt=0.5)
    assert result.summary.rejected > 0
    assert result["drift.position"].max() < 1e-8


@pytest.mark.parametrize("method", ["rattle", "variational"])
def test_a_million_steps_of_a_spatial_double_pendulum(method):
    model = hn.Model(gravity=[0, 0, -G])
    points = [[0, 0, 0], [0.6, 0, -0.8], [0.9, 0.5, -1.6]]
    model.add_chain("link", points, mass=1, inertia=[0.02, 0.08, 0.09], joint="spherical")
    model.update("bodies", "link0", {"angular_velocity": [0, 0.5, 2]})
    columns = ["energy.total", "momentum.lz", "drift.position", "drift.velocity"]
    result = hn.simulate(model, 2000, every=0.2, method=method, dt=0.002, columns=columns)
    error = (result["energy.total"][1:] - result["energy.total"][0]).reshape(10, -1)
    assert result.summary.steps == 1_000_000
    assert np.abs(error).max() < 1e-3 * result.summary.energy_scale
    assert np.abs(error[5:]).max() < 2 * np.abs(error[:5]).max()
    assert abs(error[-3:].mean() - error[:3].mean()) < 0.3 * error.std()
    assert max(result["drift.position"].max(), result["drift.velocity"].max()) < 1e-12
    assert np.ptp(result["momentum.lz"]) < 1e-9 * abs(result["momentum.lz"][0])


def test_rattle_and_variational_are_verlet_and_the_midpoint_rule():
    def second_position(method):
        return hn.simulate(oscillator(4), 0.2, method=method, dt=0.2)["j.position"][-1]

    assert second_position("rattle") == pytest.approx(1 - 0.08)
    assert second_position("variational") == pytest.approx((1 - 0.04) / (1 + 0.04))


@pytest.mark.parametrize(
    ("dt", "iterations", "substeps"), [(0.02, 100, 1), (0.02, 400, 1), (0.002, 20, 1), (0.02, 20, 10)]
)
def test_xpbd_stiffness_does_not_depend_on_step_or_iterations(dt, iterations, substeps):
    model = plane_model()
    beads = model.add_network(
        "p", [[0, 0], [0, -1], [0, -2]], [[0, 1], [1, 2]], mass=1, stiffness=1e3, damping=30, fixed=[0]
    )
    model.add_particle("load", mass=2, position=[0, -3])
    model.add_joint("rod", "distance", between=[beads[-1], "load"])
    options = {"iterations": iterations, "substeps": substeps, "compliance": 1e-3, "damping": 30}
    result = hn.simulate(model, 10, method="xpbd", dt=dt, options=options)
    assert result["load.y"][-1] == pytest.approx(-3 - (4 + 3 + 2) * G / 1e3, abs=1e-6)
    assert result["rod.tension"][-1] == pytest.approx(2 * G, rel=1e-6)


def test_pbd_stiffness_does_depend_on_the_step():
    model = free_fall()
    model.add_joint("rod", "distance", between=["ground", "ball"], points=[[0, 2], [0, 0]])
    sags = [
        hn.simulate(model, 5, method="pbd", dt=dt, options={"stiffness": 0.5})["rod.length"][-1] - 1
        for dt in (0.02, 0.01)
    ]
    assert sags == pytest.approx([G * 0.02**2, G * 0.01**2], rel=1e-3)


@pytest.mark.parametrize("method", ["radau", "generalized-alpha", "rattle", "xpbd"])
def test_a_cloth_and_a_long_chain_stay_sparse(method):
    model = hn.Model(gravity=[0, 0, -G])
    points = np.array([(i, j, 0) for i, j in np.ndindex(15, 15)]).reshape(15, 15, 3) / 15
    model.add_grid("p", points, mass=0.01, stiffness=100, fixed=[(0, 0), (0, -1)])
    model.add_chain("link", np.outer(np.arange(301), [0.1, 0, 0]), mass=1, inertia=[2e-4, 1e-3, 1e-3], axis=[0, 1, 0])
    columns = ["p17.z", "link299.z"]
    exact, found = (hn.simulate(model, 0.02, every=0.01, columns=columns, dt=2e-4, method=m) for m in ("rk4", method))
    for name in columns:
        np.testing.assert_allclose(found[name], exact[name], rtol=0.03)


def test_a_stepper_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = runpy.run_path(str(all_examples()["own-stepper"]))["comparison"].rows
    assert {row.method: round(row.order) for row in rows[2::3]} == {"midpoint": 2, "rk4:none": 4, "rattle": 2}
    assert (tmp_path / "own-stepper.png").stat().st_size > 10_000


def test_the_public_equations_fit_together():
    eq = hn.Equations(random_mechanism(3, 3, loop=True))
    move = np.random.default_rng(0).normal(size=len(eq.v0))
    ahead, behind = (eq.displace(eq.q0, step * move) for step in (1e-6, -1e-6))
    slope = (eq.constraints(0, ahead) - eq.constraints(0, behind)) / 2e-6
    np.testing.assert_allclose(
        [eq.jacobian(0, eq.q0) @ move, eq.constraint_rates(0, eq.q0, move)], [slope] * 2, atol=1e-8
    )
    np.testing.assert_allclose(eq.position_rate(eq.q0, move), (ahead - behind) / 2e-6, atol=1e-8)


def test_compare_shows_a_method_that_blows_up(cli, tmp_path):
    arguments = ("--set", "k=1e5", "--until", "1", "--dt", "0.01", "--plot", tmp_path / "c.png")
    status, out, _ = cli("compare", "spring-network", "--methods", "euler,generalized-alpha:rho=0.5", *arguments)
    assert status == 0
    assert [("blew up" in line) for line in out.splitlines()[1:7]] == [True] * 3 + [False] * 3


def test_verify_finds_where_chaos_begins():
    model = hn.load("double-pendulum", {"shoulder.position": 1})
    loose, tight = (
        hn.simulate(model, 60, tol=tol, columns=["tip.x", "energy.total"], verify=True) for tol in (1e-6, 1e-10)
    )
    assert 2 < loose.verification.trusted_until["tip.x"] < tight.verification.trusted_until["tip.x"] < 60
    assert tight.verification.trusted_until["energy.total"] == 60


def test_verify_estimates_the_true_error():
    result = hn.simulate(oscillator(4), 10, method="rk4", dt=0.1, verify=True)
    true = np.abs(result["j.position"] - np.cos(2 * result["t"])).max()
    assert result.verification.errors["j.position"] == pytest.approx(true, rel=1e-4)
