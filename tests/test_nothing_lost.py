"""Snapshots, Ctrl-C, streaming, full disks and the compile cache."""

import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from mechanisms import DATA, parallelogram, plane_model, rod_pendulum

import holonom as hn
from holonom.codegen import cache, native
from holonom.methods.catalogue import METHODS
from holonom.methods.method import Feature
from holonom.model.fingerprint import fingerprint
from holonom.simulation import recording

COMMAND = [sys.executable, "-m", "holonom"]
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits, folders and /proc")
QUIET = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
TOUCHING = [name for name, method in METHODS.items() if Feature.CONTACT in method.honours]


def heap():
    model = plane_model()
    for i in range(3):
        shape = {"type": "box", "size": [0.3, 0.2]}
        model.add_body(
            f"box{i}", mass=1, shape=shape, position=[0.1 * i, 0.15 + 0.3 * i], angle=0.2 * i, velocity=[1, 0]
        )
    model.add_plane("floor", normal=[0, 1])
    model.set_contact(friction=0.3)
    return model


def controlled():
    model = parallelogram()
    model.add_controller("servo", hn.pd({"A": 0.3}, 20, 1), period=0.013, delay=0.03)
    model.add_event("level", when="A.velocity")
    return model


def settings_of(method):
    return {"method": method} | ({"tol": 1e-6} if METHODS[method].adaptive else {"dt": 2e-3})


CASES = [(controlled, name) for name in METHODS] + [(heap, name) for name in TOUCHING]


@QUIET
@pytest.mark.parametrize("make, method", CASES)
def test_a_restored_simulator_goes_on_to_the_bit(make, method, tmp_path):
    first, second = (hn.Simulator(make(), **settings_of(method)) for _ in range(2))
    first.advance(0.3)
    first.snapshot().save(tmp_path / "a.npz")
    second.step(3)
    second.restore(tmp_path / "a.npz")
    for sim in (first, second):
        sim.advance(0.3)
    assert [second[name] for name in first.columns] == [first[name] for name in first.columns]


@QUIET
@pytest.mark.parametrize("make, method", CASES)
def test_a_resumed_run_equals_an_unbroken_one(make, method, tmp_path, monkeypatch):
    keys = settings_of(method) | {"every": 0.01, "options": {"max_step": 0.05}}
    whole = hn.simulate(make(), 1.2, **keys)
    monkeypatch.setattr(recording, "_BLOCK", 500)
    monkeypatch.setattr(recording, "_MOST_IN_MEMORY", 500 if len(method) % 2 else 1e9)
    hn.simulate(make(), 0.6, checkpoint=tmp_path / "a.npz", **keys)
    resumed = hn.simulate(make(), 1.2, resume=tmp_path / "a.npz", out=tmp_path / "b.npz")
    for result in (resumed, hn.load_result(tmp_path / "b.npz")):
        assert np.array_equal(result._data, whole._data) and result.summary.steps == whole.summary.steps
        assert all(np.array_equal(result.events[name]["t"], rows["t"]) for name, rows in whole.events.items())
        assert result.summary.energy_error == whole.summary.energy_error


@QUIET
@pytest.mark.parametrize("keys, method", [({"limits": [-1, 1]}, "event-driven"), ({"damping": 1e5}, "radau")])
def test_a_resumed_run_keeps_the_method_that_auto_came_to(keys, method, tmp_path):
    first = hn.simulate(rod_pendulum(**keys), 2, checkpoint=tmp_path / "a.npz")
    second = hn.simulate(rod_pendulum(**keys), resume=tmp_path / "a.npz")
    assert second.summary.method == method and np.array_equal(first._data, second._data)


def test_a_stored_snapshot_opens_and_a_wrong_one_is_refused(tmp_path):
    stored = DATA / "formats/snapshot-1.npz"
    with pytest.warns(hn.HolonomWarning, match="not to the bit"):
        resumed = hn.simulate(hn.load(DATA / "formats/model-1.toml"), 2, resume=stored, tol=1e-10)
    whole = hn.simulate(hn.load(DATA / "formats/model-1.toml"), 2, every=0.1)
    np.testing.assert_allclose(resumed["energy.kinetic"], whole["energy.kinetic"], atol=1e-6)
    with pytest.raises(hn.InputError, match="another model"):
        hn.Simulator(rod_pendulum()).restore(stored)
    (tmp_path / "cut.npz").write_bytes(stored.read_bytes()[:-200])
    with pytest.raises(hn.InputError, match="damaged"):
        hn.Simulator(rod_pendulum()).restore(tmp_path / "cut.npz")


def wait_for(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


@pytest.fixture
def children_hear_ctrl_c():
    """A shell starts a background job with SIGINT ignored. A child inherits that, but it doesn't inherit a handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


CTRL_C = pytest.param("ctrl-c", marks=pytest.mark.skipif(sys.platform == "win32", reason="it can't be sent to a child"))


@pytest.mark.parametrize("how", [CTRL_C, "kill"])
def test_a_stopped_command_loses_nothing(how, tmp_path, children_hear_ctrl_c):
    run = [*COMMAND, "run", "double-pendulum", "--dt", "1e-5", "--every", "0.1", "--columns", "tip.x"]
    (out := tmp_path / "a.csv").write_text("earlier")
    with subprocess.Popen([*run, "--until", "1e5", "--out", out, "--checkpoint", tmp_path / "c.npz"]) as process:
        try:
            wait_for((tmp_path / "c.npz").exists)
            process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
            process.wait(120)
        finally:
            process.kill()
    assert out.read_text() == "earlier" if how == "kill" else process.returncode == 1 and len(out.read_text()) > 1000
    sim = hn.Simulator(hn.load("double-pendulum"), dt=1e-5)
    sim.restore(tmp_path / "c.npz")
    until = ["--until", str(int(sim.t) + 2)]
    subprocess.run(
        [*COMMAND, "run", "double-pendulum", *until, "--resume", tmp_path / "c.npz", "--out", out], check=True
    )
    assert subprocess.run([*run, *until, "--out", "-"], capture_output=True, encoding="utf-8").stdout == out.read_text()


@LINUX
def test_a_long_run_streams_in_flat_memory(tmp_path):
    script = f"""if True:
        import re, holonom as hn
        peak = lambda: int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
        hn.simulate(hn.load("pendulum"), 200, every=1e-3, out={str(tmp_path / "a.npz")!r})
        before = peak()
        result = hn.simulate(hn.load("pendulum"), 1500, every=1e-3, out={str(tmp_path / "a.npz")!r})
        assert peak() - before < 30_000 and result["t"][-1] == 1500
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert (tmp_path / "a.npz").stat().st_size > 2e8 and os.listdir(tmp_path) == ["a.npz"]
    (tmp_path / "a.npz").unlink()


@LINUX
@pytest.mark.parametrize("name", ["a.csv", "a.npz"])
def test_a_full_disk_leaves_the_earlier_file(name, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    (tmp_path / name).write_text("earlier")
    command = [*COMMAND, "run", "pendulum", "--every", "1e-3", "--out", tmp_path / name]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, encoding="utf-8")
    assert done.returncode == 2 and "Free some space" in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / name).read_text() == "earlier" and os.listdir(tmp_path) == [name]


CONSTANT = "define i64 @holonom_entry(ptr %a, double %t, ptr %y, ptr %out) { ret i64 42 }"


def test_the_cache_survives_damage_another_cpu_and_growth(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLONOM_CACHE", str(tmp_path))
    built = []

    def answer():
        monkeypatch.setattr(native, "_loaded", {})
        code = native.address_of("constant", lambda: built.append(1) or native.object_code(CONSTANT))
        return native.SIGNATURE(code)(None, 0.0, None, None), len(built)

    assert [answer(), answer()] == [(42, 1), (42, 1)]
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert [answer(), answer()] == [(42, 2), (42, 2)]
    host = native._host()
    monkeypatch.setattr(native, "_host", lambda: host._replace(cpu="generic", features=""))
    assert answer() == (42, 3)
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    for k in range(50):
        cache.write(f"{k}", bytes(10_000))
    assert 50_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000


def test_processes_that_race_never_read_half_an_entry(tmp_path):
    script = """if True:
        import os
        from holonom.codegen import cache
        for _ in range(150):
            cache.write("a", bytes([os.getpid() % 251]) * 300_000)
            found = cache.read("a")
            # Windows can't open a file while it is being replaced, which is a miss.
            assert (found is None and os.name == "nt") or (len(set(found)) == 1 and len(found) == 300_000)
    """
    racers = [
        subprocess.Popen([sys.executable, "-c", script], env=os.environ | {"HOLONOM_CACHE": str(tmp_path)})
        for _ in range(3)
    ]
    assert [racer.wait() for racer in racers] == [0, 0, 0]


@LINUX
def test_a_home_that_cannot_be_written_gets_a_private_temporary_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("HOLONOM_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/home")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cache.write("a", b"code")
    assert cache.read("a") == b"code" and cache.cache_folder().parent == tmp_path


def test_a_model_that_release_0_1_pickled_is_the_same_model():
    model = pickle.loads((DATA / "formats/model-0.1.pickle").read_bytes())
    assert fingerprint(model) == "f6be4b713fe42c402898f841bb7c6a1a480052c7791e621678ad54e10f1df3ff"
    assert (type(model.forces["s"]).__name__, type(model.joints["slide"]).__name__) == ("Spring", "Prismatic")
