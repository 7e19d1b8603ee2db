"""Results, their files, and the command line."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pandas
import pytest
from mechanisms import DATA, rod_pendulum

import holonom as hn
from holonom.examples import example_models
from holonom.formats.tables import write_text
from holonom.simulation.period import find_period


def test_the_pendulums_period():
    assert hn.simulate(hn.load("pendulum")).period("bob.x") == pytest.approx(7.3008649, abs=1e-7)


@pytest.mark.parametrize(
    "signal",
    [
        lambda t: 5 + np.exp(-0.2 * t) * np.cos(3 * t),
        lambda t: np.cos(3 * t) + np.cos(6 * t),
        lambda t: np.sin(np.pi / 2 * np.cos(3 * t)),
    ],
    ids=["damped about an offset", "two peaks a period", "flat peaks"],
)
def test_period_of_awkward_signals(signal):
    t = np.linspace(0, 20, 2001)
    assert find_period(t, signal(t), "x") == pytest.approx(2 * np.pi / 3, rel=1e-7)


def test_a_column_that_does_not_oscillate_has_no_period():
    with pytest.raises(hn.InputError, match="whole oscillation"):
        hn.simulate(rod_pendulum(), 0.3).period("tip.x")


def test_files_hold_every_digit(tmp_path):
    model = rod_pendulum()
    model.add_event("bottom", when="tip.x")
    result = hn.simulate(model, 1, every=0.1)
    for kind in ("csv", "dat", "npz"):
        result.save(tmp_path / f"r.{kind}")
    frame, again = result.to_frame(), hn.load_result(tmp_path / "r.npz")
    assert result["t"][3] == 0.3
    assert pandas.read_csv(tmp_path / "r.csv", dtype=str).astype(float).equals(frame)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "r.dat"), frame)
    np.testing.assert_array_equal(np.load(tmp_path / "r.npz")["tip.x"], result["tip.x"])
    assert again.to_frame().equals(frame)
    assert (again.summary, again.events["bottom"]["t"]) == (result.summary, result.events["bottom"]["t"])


@pytest.mark.parametrize("name, separator", [("r.csv", ","), ("r.dat", None)])
def test_every_double_reads_back_from_text_as_itself(name, separator, tmp_path):
    rows = np.random.default_rng(0).integers(0, 2**64, (500, 6), np.uint64).view(float)
    rows[np.isnan(rows)] = np.nan
    rows[0, 1:] = np.nan, np.inf, -np.inf, 5e-324, -0.0
    rows[:, 0] = np.arange(500)
    write_text(tmp_path / name, list("abcdef"), [rows[:7], rows[7:]], whole=[0])
    first = (tmp_path / name).read_text().splitlines()[1]
    assert first.split(separator) == [
        "0",
        "nan",
        "inf",
        "-inf",
        "5e-324",
        "0.0",
    ]
    np.testing.assert_array_equal(np.loadtxt(tmp_path / name, delimiter=separator, skiprows=1), rows)


def test_stored_samples_of_each_format_open():
    model, stored = hn.load(DATA / "formats/model-1.toml"), hn.load_result(DATA / "formats/result-1.npz")
    result = hn.simulate(model)
    assert set(stored.columns) <= set(result.columns)
    for name in stored.columns:
        np.testing.assert_allclose(result[name], stored[name], atol=1e-6, err_msg=name)
    assert stored.events["bottom"]["t"] == pytest.approx(result.events["bottom"]["t"])


def test_plots_group_columns_by_unit(tmp_path):
    result = hn.simulate(rod_pendulum(), 1)
    figure = result.plot("tip.x", "tip.y", "pivot.velocity", file=tmp_path / "p.png")
    assert [(len(panel.lines), panel.get_ylabel()) for panel in figure.axes] == [
        (2, "m"),
        (1, "pivot.velocity (rad/s)"),
    ]
    (panel,) = result.plot("tip.y", x="tip.x", file=tmp_path / "p.svg").axes
    np.testing.assert_array_equal(panel.lines[0].get_xdata(), result["tip.x"])


@pytest.mark.filterwarnings("ignore:The contact solver didn't converge")
@pytest.mark.parametrize("name", example_models())
def test_every_example_runs_cleanly(name):
    result = hn.simulate(hn.load(name), columns=["energy.total"])
    # In the tower nothing moves, and all that is left is the rounding of its potential energy.
    summary, rounding = result.summary, 1e-12 * abs(result["energy.total"][0])
    assert summary.energy_error < (1e-2 if summary.dt else 1e-5) * summary.energy_scale + rounding


def test_the_period_script(cli, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli("examples", "period-against-amplitude")[0] == 0
    assert cli("examples", "period-against-amplitude")[0] == 2
    names = runpy.run_path("period_against_amplitude.py")
    np.testing.assert_allclose(names["periods"], names["exact"](names["amplitudes"]), rtol=1e-7)


def test_run_with_changes(cli):
    status, out, summary = cli(
        "run", "pendulum", "--set", "L=2", "--set", "bob.mass=3", "--set", "theta0=0", "--until", "1", "--every", "0.5",
        "--columns", "bob.y, rod.tension", "--out", "-",
    )  # fmt: skip
    assert (status, out) == (0, "t,bob.y,rod.tension\n0.0,-2.0,3.0\n0.5,-2.0,3.0\n1.0,-2.0,3.0\n")
    assert all(word in summary for word in ("dop853", "steps", "drift", "balance"))


def test_a_failed_run_writes_its_rows(cli, tmp_path):
    arguments = ("--set", "k=1e9", "--method", "euler", "--dt", "0.01", "--out", tmp_path / "r.csv")
    status, _, error = cli("run", "spring-network", *arguments)
    assert (status, "diverged" in error) == (1, True)
    assert len(pandas.read_csv(tmp_path / "r.csv")) > 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["--out", "no/such/r.csv"],
        ["--out", "r.xls"],
        ["--plot", "p"],
        ["--set", "L"],
        ["--until", "-1"],
        ["--columns", "x"],
    ],
)
def test_bad_arguments(cli, arguments):
    status, _, error = cli("run", "pendulum", *arguments)
    assert (status, error[:6]) == (2, "error:")


def test_check(cli):
    status, out, _ = cli("check", "bricard")
    assert status == 0
    assert {"degrees of freedom 1", "redundant rows 1"} <= {" ".join(line.split()) for line in out.splitlines()}


def test_a_warm_start_compiles_nothing_even_with_new_parameters():
    script = """if True:
        import sys, holonom as hn
        from holonom.codegen import native
        if sys.argv[1] == "2.5":
            native.object_code = None
        print(hn.simulate(hn.load("pendulum", {"L": float(sys.argv[1])}))["rod.length"][-1], "numba" in sys.modules)"""
    for length in ("1.5", "2.5"):
        done = subprocess.run([sys.executable, "-c", script, length], capture_output=True, text=True, env=os.environ)
    assert (float(done.stdout.split()[0]), done.stdout.split()[1]) == (pytest.approx(2.5), "False")


def test_every_family_runs_from_the_cache_without_numba():
    script = """if True:
        import sys, holonom as hn
        from holonom.methods.catalogue import METHODS, lacked_by
        for name, method in METHODS.items():
            model = hn.load("bricard") if "contact" in lacked_by(method) else hn.load("dominoes")
            hn.simulate(model, 0.01, method=name, dt=0.001, coordinates="cartesian", options={"compile": "looped"})
        print("numba" in sys.modules)"""
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "False"
