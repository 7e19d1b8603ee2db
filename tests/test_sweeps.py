"""Sweeps against single runs, whatever the lanes, the threads and the neighbours."""

import math
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import DATA, G, arm, four_bar, free_fall, random_mechanism, rod_pendulum
from scipy.stats import norm

import holonom as hn
from holonom.batch import jobs, plan

QUIET = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")


@pytest.fixture
def alone(monkeypatch):
    """The runs that left the shared code for `simulate`."""
    seen, original = [], plan.Plan._run_alone
    monkeypatch.setattr(plan.Plan, "_run_alone", lambda *given: (seen.append(given[1]), original(*given)))
    return seen


def assert_as_single_runs(model, values, tolerance=1e-12, which=(0, -1), **keys):
    runs = hn.sweep(model, values, **keys)
    for run in which:
        changed = model.copy()
        for name, listed in values.items():
            changed.set(name, listed[run])
        single = hn.simulate(changed, **keys)
        for name in single.columns[1:]:
            scale = 1 + np.abs(single[name]).max()
            np.testing.assert_allclose(runs[name][run], single[name], rtol=0, atol=tolerance * scale, err_msg=name)
    return runs


@pytest.mark.parametrize("method", ["euler", "semi-implicit-euler", "rk4", "dopri5"])
@QUIET
def test_lanes_agree_with_single_runs_at_any_angle(method, alone):
    values = {
        "link1.position": np.linspace(-1, 1, 11) * 1e6,
        "link3.velocity": np.arange(11.0),
        "link2.mass": np.linspace(1, 3, 11),
    }
    columns = ["tip.x", "link1.position", "link5.velocity"]
    runs = assert_as_single_runs(arm(), values, until=0.02, every=0.0025, dt=1e-3, method=method, columns=columns)
    assert not alone and "to a vector" in repr(runs)


@pytest.mark.parametrize("dimensions, coordinates", [(2, "joint"), (2, "cartesian"), (3, "joint")])
@QUIET
def test_each_loop_is_assembled_for_its_own_geometry(dimensions, coordinates, alone):
    model, zeros = four_bar((0.3, 0.4), (1.2, 0.9), dimensions, position=0.7, velocity=2), [0] * (dimensions - 1)
    model.update("joints", "C", {"at": None, "points": [[0.55, *zeros], [0.45, *zeros]]})
    values = {"C.points.0.0": np.linspace(0.5, 0.6, 9), "A.position": np.linspace(0.2, 1.5, 9)}
    keys = {
        "until": 0.05,
        "dt": 2e-4,
        "every": 0.01,
        "coordinates": coordinates,
        "columns": ["pin.x", "D.velocity", "A.fy"],
    }
    runs = assert_as_single_runs(model, values, 1e-11, **keys)
    assert not alone and "in 9 of 9 runs" in runs.notes[-1]


@QUIET
@settings(max_examples=4)
@given(st.integers(0, 1000), st.booleans())
def test_lanes_agree_with_single_runs_on_random_mechanisms(seed, loop):
    values = hn.samples({"b0.mass": (0.5, 2), "spring.stiffness": norm(9, 1), "b1.position.x": (0, 0.5)}, 5, seed)
    model = random_mechanism(seed, 2, loop=loop)
    assert_as_single_runs(model, values, 1e-10, until=0.05, dt=1e-3)


@pytest.mark.parametrize("width", [2, 4])
def test_other_cpus_get_the_same(width, monkeypatch):
    monkeypatch.setattr(plan, "vector_width", lambda: width)
    monkeypatch.setattr(jobs, "_plans", {})
    runs = assert_as_single_runs(hn.load("pendulum"), {"L": [0.5, 1, 2]}, until=0.5, dt=1e-3)
    assert f"{width} runs to a vector" in repr(runs)


@pytest.mark.parametrize("method", ["auto", "radau", "rattle", "moreau-jean"])
def test_every_family_can_be_swept(method):
    keys = {"method": method, "until": 1, "columns": ["bob.x"]} | ({} if method in ("auto", "radau") else {"dt": 1e-3})
    assert_as_single_runs(hn.load("pendulum"), {"L": [0.5, 1, 2]}, 1e-7, **keys)


@QUIET
def test_a_run_depends_on_neither_workers_nor_neighbours():
    model, lengths = hn.load("pendulum"), np.linspace(0.5, 2, 300)
    keys = {"until": 2, "dt": 0.01, "columns": ["bob.x", "rod.tension"]}
    first = hn.sweep(model, {"L": lengths, "g": 1}, workers=1, **keys)
    pulls = np.where(np.arange(300) % 7 == 3, 1e12, 1)
    second = hn.sweep(model, {"L": np.where(np.arange(300) == 5, -1, lengths[::-1]), "g": pulls}, workers=3, **keys)
    assert "greater than zero" in second.failures[5] and "dt smaller" in second.failures[3] and second.ok.sum() == 256
    assert np.array_equal(first["rod.tension"][::-1][second.ok], second["rod.tension"][second.ok])
    assert np.isnan(second["bob.x"][~second.ok, -1]).all()


@QUIET
def test_each_run_has_its_own_copy_of_a_controller_with_a_memory():
    class Ramp:
        calls = 0

        def __call__(self, _t, _state):
            self.calls += 1
            return self.calls

    model = rod_pendulum()
    model.add_controller("ramp", Ramp(), "pivot", period=0.1, compile=False)
    runs = hn.sweep(model, {"rod.mass": [1, 2, 3]}, 0.25, columns=["pivot.effort"], reduce="last")
    assert runs["pivot.effort"].tolist() == [3, 3, 3]


def test_failures_and_doubts_are_told():
    with pytest.warns(hn.HolonomWarning, match=r"1 of 2 runs gave warnings. Run 1 \(g = 500\): The energy balance"):
        hn.sweep(hn.load("pendulum"), {"g": [1, 500]}, 5, dt=0.04, columns=[])
    with pytest.warns(hn.HolonomWarning, match="reached a limit"):
        runs = hn.sweep(rod_pendulum(limits=[-4, 1]), {"pivot.limits.0": [-4, -1]}, 1, method="rk4", dt=1e-3)
    assert runs.ok.tolist() == [True, False]
    runs = hn.sweep(rod_pendulum(limits=[-4, 1]), {"pivot.limits.0": [-4, -1]}, 1, reduce="min")
    assert runs["pivot.position"] == pytest.approx([-math.pi, -1], abs=1e-3)


@pytest.mark.parametrize("keys", [{}, {"dt": 0.01}, {"method": "radau"}])
def test_an_event_stops_each_run_at_its_own_time(keys):
    model, heights = free_fall(), np.array([1.0, 2, 100])
    model.add_event("high", when="ball.y - 0.9")
    model.add_event("hit", when="ball.y", stop=True)
    runs = hn.sweep(
        model,
        {"ball.position.y": heights},
        1,
        every=0.01,
        columns=["ball.vy"],
        reduce=["last", "peak", "mean", "rms"],
        **keys,
    )
    ends = np.minimum(np.sqrt(2 * heights / G), 1)
    assert runs.end_times == pytest.approx(ends) and runs["last(ball.vy)"] == pytest.approx(-G * ends)
    assert runs["peak(ball.vy)"] == pytest.approx(G * ends) and runs["mean(ball.vy)"] == pytest.approx(-G * ends / 2)
    assert runs["rms(ball.vy)"] == pytest.approx(G * ends / math.sqrt(3), rel=1e-3)


def test_periods_on_a_grid(tmp_path):
    values = hn.grid({"L": [0.5, 1, 2], "g": [1, 4]}) | {"theta0": "0.01 deg"}
    runs = hn.sweep(hn.load("pendulum"), values, columns="bob.x", reduce="period")
    assert runs["bob.x"] == pytest.approx(math.tau * np.sqrt(runs["L"] / runs["g"]), rel=1e-6)
    assert runs.plot(file=tmp_path / "a.png") and list(runs.to_frame()) == [
        "run",
        "L",
        "g",
        "theta0",
        "period(bob.x)",
        "ok",
    ]


@pytest.mark.parametrize(
    "values, cause",
    [
        ({"L": [1, 2], "g": [1, 2, 3]}, "grid"),
        ({"l": [1]}, "neither a parameter"),
        ({"L": []}, "no values"),
        ({"L": [np.nan]}, "finite"),
        ([1], "by name"),
    ],
)
def test_bad_values(values, cause):
    with pytest.raises(hn.InputError, match=cause):
        hn.sweep(hn.load("pendulum"), values)


def test_the_command(cli, tmp_path):
    more = ["--set", "theta0=normal(1, 0.1)", "--samples", 2, "--set", "g=2", "--until", 1, "--every", 0.5]
    status, out, said = cli(
        "sweep", "pendulum", "--set", "L=0.5:2:3", *more, "--out", "-", "--plot", tmp_path / "a.png"
    )
    assert status == 0 and "6 runs" in said
    assert out.startswith("run,L,theta0,t,bob.x,bob.y,ok\n0,0.5,") and len(out.splitlines()) == 19
    assert cli("sweep", "pendulum", "--set", "L=0.5:2:3", *more, "--out", tmp_path / "a.csv")[0] == 0
    assert (tmp_path / "a.csv").read_text() == out and not (tmp_path / "a.csv.parts").exists()
    assert cli("sweep", "pendulum", "--set", "L=1,-1")[0] == 1 and cli("sweep", "pendulum", "--set", "L=1")[0] == 2


def test_a_stored_sweep_opens():
    runs = hn.load_sweep(DATA / "formats/sweep-1.npz")
    assert runs["bob.x"].shape == (3, 3) and runs["bob.x"][1, 0] == pytest.approx(2 * math.sin(1.5))
    assert list(runs.failures) == [2] and runs.varied["L"].tolist() == [1, 2, -1]


LONG = ["sweep", "double-pendulum", "--set", "L1=0.5:2:1600", "--dt", "1e-4", "--reduce", "last,peak"]
COMMAND = [sys.executable, "-c", "from holonom.cli import command; command()"]


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


def test_a_killed_sweep_resumes_to_the_same_file(cli, tmp_path):
    assert cli(*LONG, "--out", tmp_path / "whole.npz")[0] == 0
    with subprocess.Popen([*COMMAND, *LONG, "--workers", "1", "--out", tmp_path / "killed.npz"]) as process:
        wait_for(lambda: len(list(tmp_path.glob("killed.npz.parts/0*.npz"))) >= 3)
        process.kill()
    assert not (tmp_path / "killed.npz").exists()
    (tmp_path / "killed.npz.parts/00000000.npz").write_bytes(b"cut short")
    assert "another sweep" in cli(*LONG, "--until", 1, "--out", tmp_path / "killed.npz")[2]
    assert cli(*LONG, "--out", tmp_path / "killed.npz")[0] == 0
    assert (tmp_path / "killed.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()


def test_a_cluster_that_loses_a_worker_gives_the_same_file(cli, tmp_path):
    distributed, address = pytest.importorskip("distributed"), tmp_path / "scheduler.json"
    dask, shared = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", address],
    )
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *shared])]
    try:
        processes += [subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *shared]) for _ in range(2)]
        assert cli(*LONG, "--out", tmp_path / "whole.npz")[0] == 0
        with distributed.Client(scheduler_file=str(address)) as client:
            client.wait_for_workers(2, timeout=60)
            more = ["--scheduler", client.scheduler.address, "--out", tmp_path / "shared.npz"]
        processes.append(subprocess.Popen([*COMMAND, *LONG, *more]))
        wait_for(lambda: len(list(tmp_path.glob("shared.npz.parts/0*.npz"))) >= 3)
        processes[1].kill()
        assert not (tmp_path / "shared.npz").exists() and processes[-1].wait(120) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert (tmp_path / "shared.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_million_runs_fit_in_a_gigabyte():
    script = """if True:
        import re, numpy as np, holonom as hn
        lengths = np.linspace(0.5, 2, 10**6)
        runs = hn.sweep(hn.load("pendulum"), {"L": lengths}, 0.1, dt=0.01, every=0.1, columns=["bob.x"])
        assert runs.ok.all() and np.allclose(runs["bob.x"][:, 0], lengths * np.sin(1.5))
        assert int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]) < 1e6
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@QUIET
def test_lanes_agree_with_single_runs_at_a_large_angle_in_the_plane():
    values = {"shoulder.position": [1e6, 0.3 - 1e6], "elbow.position": [0.2, 0.0]}
    assert_as_single_runs(hn.load("double-pendulum"), values, until=0.1, dt=1e-3, columns=["tip.x", "elbow.velocity"])
