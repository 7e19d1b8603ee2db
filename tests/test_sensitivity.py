"""Derivatives of runs, and fits."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import G, four_bar, free_fall, plane_model, random_mechanism, rod_pendulum

import holonom as hn
from holonom.assembly.model import assemble_model
from holonom.assembly.starts import find_starts
from holonom.formats.measurements import Measurements
from holonom.model.varying import with_parameters

ASSEMBLED = pytest.mark.filterwarnings("ignore:The pose as written")


def assert_matches_differences(model, paths, columns, until, tolerance=2e-5):
    found = hn.sensitivity(model, paths, until, every=until / 7, columns=columns)
    varied, names = with_parameters(model, paths)
    assert find_starts(assemble_model(varied)) is not None
    for path, name in zip(paths, names, strict=True):
        runs = []
        for step in (-1e-5, 1e-5):
            changed = varied.copy()
            changed.set(name, varied.parameters[name] + step)
            runs.append(hn.simulate(changed, until, every=until / 7, columns=columns, tol=1e-12))
        for column in columns:
            wanted = (runs[1][column] - runs[0][column]) / 2e-5
            assert found[column, path] == pytest.approx(wanted, abs=tolerance * (1 + abs(wanted).max())), (column, path)


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.booleans())
def test_sensitivities_match_differences_on_random_mechanisms(seed, dimensions, loop):
    model = random_mechanism(seed, dimensions, loop=loop)
    size = "size.y" if "size" in model.bodies["b2"].shape[0].stated() else "radius"
    paths = ["b0.mass", "b1.position.x", f"b2.shape.{size}", "spring.stiffness", "spring.points.1.0", "gravity.y"]
    columns = ["b2.x", "b1.vy", "b0.ax", "energy.kinetic", *(["strut.tension"] * loop)]
    assert_matches_differences(model, paths, columns, 0.4)


@ASSEMBLED
def test_sensitivities_through_the_assembly_of_a_loop():
    model = four_bar((0.3, 0.4), (1.2, 0.9), position=0.7, velocity=2)
    model.update("joints", "C", {"at": None, "points": [[0.55, 0], [0.45, 0]]})
    paths = ["C.points.0.0", "A.position", "A.velocity", "rocker.mass"]
    assert_matches_differences(model, paths, ["pin.x", "D.velocity", "A.fy"], 0.5)
    model.update("joints", "A", {"position": None})
    assert_matches_differences(model, ["C.points.0.0", "rocker.mass"], ["pin.x", "D.velocity"], 0.5)


def test_the_time_of_an_event_and_the_state_at_it():
    model = free_fall()
    model.add_event("hit", when="ball.y", stop=True)
    hit = hn.sensitivity(model, "ball.position.y", 2, columns=["ball.vy"]).events["hit"]
    assert hit["t", "ball.position.y"] == pytest.approx([1 / math.sqrt(2 * G)])
    assert hit["ball.vy", "ball.position.y"] == pytest.approx([-math.sqrt(G / 2)])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_sliding_box_stops_sooner_with_more_friction(dimensions):
    model, more = plane_model(dimensions, parameters={"mu": 0.5}), [0] * (dimensions - 2)
    model.add_body(
        "box",
        mass=1,
        shape={"type": "box", "size": [0.2] * dimensions},
        position=[0, 0.1, *more],
        velocity=[2, 0, *more],
    )
    model.add_plane("floor", normal=[0, 1, *more])
    model.set_contact(friction="mu")
    found = hn.sensitivity(model, "mu", 1, columns=["box.x", "box.vx"])
    assert (found["box.x"][-1], found["box.x", "mu"][-1], found["box.vx", "mu"][-1]) == pytest.approx(
        (0.407747, -0.815494, 0), abs=1e-6
    )


def test_sensitivities_through_bounces_spin_and_stops():
    model = plane_model()
    model.add_body("ball", mass=1, shape={"type": "sphere", "radius": 0.1}, position=[0, 1], velocity=[3, 0])
    model.add_plane("floor", normal=[0, 1])
    model.set_contact(friction=0.1, restitution=0.6)
    paths = ["contact.restitution", "contact.friction", "ball.shape.radius", "ball.velocity.x"]
    assert_matches_differences(model, paths, ["ball.x", "ball.y", "ball.wz"], 2.3, 1e-4)
    stopped = rod_pendulum(limits=[-1, 1], restitution=0.5, friction=0.3)
    assert_matches_differences(
        stopped, ["pivot.limits.0", "pivot.restitution", "pivot.friction"], ["pivot.position"], 1.5, 1e-4
    )


def test_differences_stand_in_where_the_equations_cannot_be_differentiated():
    model = rod_pendulum()
    model.add_controller("servo", hn.pd({"pivot": 0}, 20, 4), period=0.01)
    with pytest.warns(hn.HolonomWarning, match="central differences"):
        found = hn.sensitivity(model, "rod.mass", 6, columns=["pivot.position"])
    angle = found["pivot.position"][-1]
    assert found["pivot.position", "rod.mass"][-1] == pytest.approx(
        -G / 2 * math.cos(angle) / (20 - G / 2 * math.sin(angle)), rel=1e-4
    )


def swinging(length=1.0, damping=0.05, mass=1.0, angle=1.0):
    model = plane_model(parameters={"L": length, "c": damping, "m": mass})
    model.add_body("rod", mass="m", shape={"type": "rod", "length": "L"}, position=[0, "-L / 2"])
    model.add_joint("pivot", "revolute", between=["ground", "rod"], at=[0, 0], damping="c * m", position=angle)
    return model


def measured(seed):
    rng, truth = np.random.default_rng(seed), hn.simulate(swinging(0.8, 0.02, 3, 0.9), 15, every=0.01)
    rows = np.sort(rng.choice(1501, 400, replace=False))
    angle = truth["pivot.position"][rows] + rng.normal(0, 0.02, 400)
    angle[100:130] = np.nan
    return {"t": truth["t"][rows], "pivot.position": angle}


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_recovers_length_and_damping_and_says_that_the_mass_is_open(seed):
    with pytest.warns(hn.HolonomWarning, match="can't determine m:"):
        found = hn.fit(
            swinging(), measured(seed), parameters=["L", "c", "m", "pivot.position"], bounds={"c": (0, None)}
        )
    for name, truth in (("L", 0.8), ("c", 0.02), ("pivot.position", 0.9)):
        assert abs(found.values[name] - truth) < 3 * found.errors[name] < 0.05 * truth
    assert found.undetermined == ["m"] and found.errors["m"] == math.inf and len(found.warnings) == 1
    assert found.noise["pivot.position"] == pytest.approx(0.02, rel=0.15)


def test_a_fit_says_when_the_model_cannot_follow_the_data():
    with pytest.warns(hn.HolonomWarning, match="not noise"):
        hn.fit(swinging(damping=0), measured(0), parameters=["L"])


def test_the_fit_command(cli, tmp_path):
    data = measured(0)
    lines = [
        f"{t:.2f};{'' if math.isnan(x) else format(math.degrees(x), '.3f')}".replace(".", ",")
        for t, x in zip(*data.values(), strict=True)
    ]
    (tmp_path / "log.csv").write_text(
        "\r\n".join(["Pendel;", "", "Zeit;Winkel", "s;°", *lines, ";"]), encoding="utf-16"
    )
    hn.save(swinging(angle=0.9), tmp_path / "model.toml")
    more = [
        "--rename",
        "Winkel=pivot.position",
        "--bounds",
        "L=0.1:",
        "--out",
        tmp_path / "fitted.toml",
        "--plot",
        tmp_path / "fit.png",
    ]
    status, out, _ = cli("fit", tmp_path / "model.toml", tmp_path / "log.csv", "--parameters", "L,c", *more)
    assert status == 0 and "±" in out
    assert hn.load(tmp_path / "fitted.toml").parameters["L"] == pytest.approx(0.8, abs=2e-3)


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0,1.5\n0.5,\n1,-1250.25\n",
        'Rig 7, run 2\nRate,100\n\n"t","x",note\n0,"1.5",a\n0.5,NaN,\n1,"-1,250.25",c\n,,\n',
        "sep=;\nTime (ms);x [mm]\n0;1500,0\n500;#N/A\n1000;−1.250.250,0\n",
        "# t x\n0   1.5\n1  -1.25025e3\n0.5 nan\n",
        "t\tx\t\n0\t1,5\t\n0,5\n# paused\n1\t-1 250,25\t\n",
    ],
)
def test_measurements_read_the_same_however_they_were_saved(text, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8-sig")
    data = Measurements(tmp_path / "a.csv")
    np.testing.assert_allclose([data.t, data["x"]], [[0, 0.5, 1], [1.5, np.nan, -1250.25]])


@pytest.mark.parametrize(
    "text, cause",
    [
        ("t,x\n0,0,1,5\n", "decimal commas"),
        ("t;x\n0;1,5\n0.5;2\n", "unclear"),
        ("t,x\n0,1\n1,oops\n", "line 3"),
        ("0,1\n1,2\n", "no header"),
        ("t,x\n12:00:01,1\n", "clock times"),
        ("PK\x03\x04", "workbook"),
        ("a,x\n0,1\n", "is the time"),
    ],
)
def test_measurements_that_cannot_be_read_name_the_cause(text, cause, tmp_path):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    with pytest.raises(hn.InputError, match=cause):
        Measurements(tmp_path / "a.csv")
