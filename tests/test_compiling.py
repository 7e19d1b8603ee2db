"""The cut-down compiler of kernels, builds on threads, and what a user sees of them."""

import gc
import io
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from holonom.codegen import builds
from holonom.codegen.kernels import compile_ahead, compiled, kernel
from holonom.codegen.structs import Floats, Function, Ints, shifted
from holonom.simulation.progress import showing_compilation


class Counts(Function):
    counts: Ints


@kernel
def scaled(x, factor=2, offset=0.5):
    return x * factor + offset


@kernel
def mixture(owner: Counts, t: float, y: Floats, out: Floats) -> int:
    out[0], out[1] = max(y[0], y[1], 1), min(y[0], owner.counts[0])
    out[2], out[3] = scaled(y[0]), scaled(owner.counts[0], offset=t)
    out[4] = abs(complex(y[0], t) / complex(1.0, 2.0))
    out[6], out[7], out[8] = y[0] ** 2, owner.counts[0] ** 2 // 2, (complex(y[0], t) ** 2).imag + t**3
    shifted(out, 5)[0] = int(t) // 2
    return max(owner.counts[0], 2)


@pytest.mark.parametrize("y", [(0.25, 7.5), (-3.0, -4.0), (np.nan, 2.0), (3.5, np.nan)])
def test_a_kernel_gives_what_python_gives(y):
    compile_ahead(mixture)
    owner, (ours, pythons) = Counts(code=compiled(mixture), counts=[3]), np.zeros((2, 9))
    assert owner(-2.75, np.array(y), ours) == mixture(owner, -2.75, np.array(y), pythons) == 3
    np.testing.assert_allclose(ours, pythons, rtol=1e-15)


def test_the_interpreters_settings_come_back_after_a_fault():
    before = gc.isenabled(), sys.getswitchinterval()
    with pytest.raises(ZeroDivisionError), builds.lowering_settings():
        raise ZeroDivisionError
    assert (gc.isenabled(), sys.getswitchinterval()) == before


def test_a_build_that_was_begun_is_not_repeated_and_one_that_failed_is(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLONOM_CACHE", str(tmp_path))
    builds.begin("begun", lambda: b"first")
    assert [builds.object_code_of("begun", lambda: b"second") for _ in range(2)] == [b"first"] * 2
    with pytest.raises(ZeroDivisionError):
        builds.object_code_of("failed", lambda: bytes(1 // 0))
    assert builds.object_code_of("failed", lambda: b"again") == b"again"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a fork")
def test_a_fork_waits_for_the_builds_whose_locks_the_child_would_inherit(tmp_path):
    script = """if True:
        import os, threading, time
        from holonom.codegen import builds
        held = threading.Lock()
        def build():
            with held:
                time.sleep(0.3)
            return b"code"
        builds.queue().submit(lambda: build() and builds.begin("ahead", build))
        time.sleep(0.1)
        if os.fork() == 0:
            os._exit(held.locked() or builds.object_code_of("ahead", bytes) != b"code")
        raise SystemExit(os.wait()[1] != 0)
    """
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"HOLONOM_CACHE": str(tmp_path)}, check=True)


@pytest.mark.parametrize("on_terminal, asked", [(True, True), (True, False), (False, True)])
def test_a_terminal_shows_that_code_is_compiled_and_is_wiped_afterwards(on_terminal, asked, tmp_path, monkeypatch):
    written = threading.Event()

    class Screen(io.StringIO):
        def isatty(self):
            return on_terminal

        def flush(self):
            written.set()

    def build():
        written.wait(30 if on_terminal and asked else 0.3)
        return b"code"

    monkeypatch.setenv("HOLONOM_CACHE", str(tmp_path))
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    with showing_compilation(asked):
        builds.object_code_of("slow", build)
    if on_terminal and asked:
        *_, line, wiped, rest = screen.getvalue().split("\r")
        assert line.startswith("Compiling") and (wiped, rest) == (" " * len(line), "")
    else:
        assert not screen.getvalue()
