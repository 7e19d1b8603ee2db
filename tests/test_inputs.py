"""Files as people write them: mistakes are refused in words, and ordinary variants read the same."""

import numpy as np
import pytest
from mechanisms import DATA, free_fall, rod_pendulum

import holonom as hn
from holonom.expressions import parse


def files(folder):
    return pytest.mark.parametrize(
        "file", sorted((DATA / "inputs" / folder).glob("*.toml")), ids=lambda file: file.stem
    )


@files("bad")
def test_a_mistake_is_named(file, cli, tmp_path):
    first, _, rest = file.read_bytes().partition(b"\n")
    (tmp_path / "m.toml").write_bytes(b"\n" + rest)
    status, out, error = cli("run", tmp_path / "m.toml", "--out", "-")
    assert (status, out) == (2, "")
    assert first.decode().removeprefix("# expect:").strip() in error.lower()


@files("ordinary")
def test_a_variant_reads_the_same(file):
    clean, variant = (hn.simulate(hn.load(f), tol=1e-11, columns=["tip.x"]) for f in (file.with_stem("clean"), file))
    np.testing.assert_allclose(variant["tip.x"], clean["tip.x"], atol=1e-8)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1 - 2 - 3", -4),
        ("8 / 4 / 2", 1),
        ("2 * 45 deg + 90°", np.pi),
        ("180 / 2 deg", np.pi / 2),
        ("`my length` deg", np.radians(3)),
        ("max(1, 5, 2) + sign(−3) + ABS(-1)", 5),
        ("atan2(1, 1)", np.pi / 4),
    ],
)
def test_expressions(text, value):
    assert parse(text).number({"my length": 3.0}.__getitem__) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["", "1 +", "2 x", "(1", "sin(1, 2)", "__import__('os')", "(" * 500 + "1", "1,5", "a[0]"]
)
def test_bad_expressions(text):
    with pytest.raises(hn.InputError, match="can't read the expression"):
        parse(text)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.add_body("energy", mass=1), "reserved"),
        (lambda m: m.add_body("b", mass=1), "bodies.b: has no inertia"),
        (lambda m: m.add_body("b", mass=1, inertia=0), "bodies.b: can turn with no inertia"),
        (lambda m: m.add_body("b", mass=1, inertia=1, rpy=[0, 0, 1]), "Use angle"),
        (lambda m: m.add_body("b", mass=True, inertia=1), "not a number"),
        (lambda m: m.add_body("b", mass=1, shape={"type": "box", "radius": 1}), "box has no radius"),
        (lambda m: m.add_joint("j", "revolute", between=["ground", "ball"]), "ball is a particle"),
        (lambda m: m.set_contact(pairs=[{"between": ["ball", "flor"]}]), 'contact.pairs.*"flor"'),
        (lambda m: (m.add_plane("floor", normal=[0, 1]), m.set_run(method="rk4")), "planes.floor.*event-driven"),
        (lambda m: m.add_force("f", on="ball", value=["ball.ax", 0]), "forces.f.value.*only position and velocity"),
        (lambda m: m.add_force("f", on="ball", value=["ball.z", 0]), 'no column "ball.z"'),
        (lambda m: m.add_force("f", on="ball", value=["1 / t", 0]), "not finite.*forces.f"),
        (lambda m: m.add_constraint("c", equation="t - 1"), "no position or velocity changes it"),
        (lambda m: m.set("ball.mas", 1), 'Did you mean "mass"'),
        (lambda m: m.set_run(every=1e-12), "1e.12 rows.*The limits are"),
        (lambda m: m.set_run(options={"alpha": 1}), "baumgarte"),
    ],
)
def test_mistakes_in_python(change, words):
    model = free_fall()
    with pytest.raises(hn.InputError, match=words):
        change(model)
        hn.simulate(model, until=1)


def test_a_limit_ends_the_run_only_when_it_is_reached():
    model = rod_pendulum(limits=[-1, 0])
    assert hn.simulate(model, until=0.2)["t"][-1] == 0.2
    with pytest.raises(hn.SimulationError, match=r"joints\.pivot reached") as failure:
        hn.simulate(model, until=1, method="dop853")
    assert hn.simulate(model, until=1)["pivot.position"].min() == pytest.approx(-1)
    assert failure.value.result["pivot.position"][-1] == pytest.approx(-1, abs=1e-7)
