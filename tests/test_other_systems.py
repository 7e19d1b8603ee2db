"""The documented rules of Windows, imitated. The imitation reads /proc, so it runs on Linux."""

import errno
import io
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import holonom as hn
from holonom.cli import main
from holonom.formats import archives, files
from holonom.formats.urdf import find_mesh
from holonom.simulation import recording


def is_in_use(path):
    held = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text("utf-8").splitlines()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            held.add(os.readlink(descriptor))
    return os.path.realpath(path) in held


@pytest.fixture
def locking(monkeypatch):
    """A file that is open or mapped can't be renamed, replaced or deleted, unless it is a temporary one."""
    if sys.platform == "win32":
        return
    if sys.platform != "linux":
        pytest.skip("it reads /proc")

    def refusing(action):
        def act(*paths, dir_fd=None):
            folder = "" if dir_fd is None else f"/proc/self/fd/{dir_fd}"
            for path in paths:
                if is_in_use(os.path.join(folder, path)) and not os.path.basename(path).startswith("tmp"):
                    raise PermissionError(errno.EACCES, "Access is denied", path)
            action(*paths) if dir_fd is None else action(*paths, dir_fd=dir_fd)

        return act

    monkeypatch.setattr(files, "LOCKS_OPEN_FILES", True)
    monkeypatch.setattr(os, "replace", refusing(os.replace))
    monkeypatch.setattr(os, "unlink", refusing(os.unlink))


@pytest.fixture
def swept(monkeypatch):
    """A small sweep, whose columns are mapped as those of a large one are."""
    monkeypatch.setattr(archives, "_BLOCK", 100)
    return lambda out, lengths: hn.sweep(hn.load("pendulum"), {"L": lengths}, until=2, columns=["bob.x"], out=out)


def test_a_sweep_replaces_the_archive_that_an_earlier_one_maps(locking, swept, tmp_path):
    first = swept(file := tmp_path / "a.npz", [1, 2])
    assert archives.mapping_of(first["bob.x"]) is not None
    second = swept(file, [3, 4])
    second.save(file)
    assert first["bob.x"][:, 0] == pytest.approx(np.sin(1.5) * np.array([1, 2]))
    assert np.array_equal(second["bob.x"], (column := hn.load_sweep(file)["bob.x"]))
    with pytest.raises(hn.InputError, match=r"a\.npz: it is in use"):
        first.save(file)
    assert column[:, 0] == pytest.approx(np.sin(1.5) * np.array([3, 4]))


def test_a_sweep_to_text_leaves_no_chunks_behind(locking, swept, tmp_path):
    runs = swept(tmp_path / "a.csv", [1, 2])
    assert not (tmp_path / "a.csv.parts").exists() and runs["bob.x"][1, 0] == pytest.approx(2 * np.sin(1.5))


@pytest.mark.parametrize("name", ["a.csv", "a.npz"])
def test_a_run_on_disk_resumes_over_its_own_files(locking, name, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_MOST_IN_MEMORY", 100)
    model, paths = hn.load("pendulum"), {"out": tmp_path / name, "checkpoint": tmp_path / "c.npz"}
    first = hn.simulate(model, 5, **paths)
    second = hn.simulate(model, 10, resume=tmp_path / "c.npz", **paths)
    assert second["t"][-1] == 10 and np.array_equal(second["bob.x"][:30], first["bob.x"][:30])


def test_a_file_that_is_open_elsewhere_is_named_and_kept(locking, tmp_path):
    (file := tmp_path / "a.csv").write_text("earlier", "utf-8")
    with file.open("rb"), pytest.raises(hn.InputError, match="Close the program that shows it"):
        hn.simulate(hn.load("pendulum"), 1, out=file)
    assert file.read_text("utf-8") == "earlier" and os.listdir(tmp_path) == ["a.csv"]


def test_messages_are_utf_8_whatever_the_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit):
        main(["run", "진자.toml"])
    assert "진자.toml" in stream.buffer.getvalue().decode()


def test_a_mesh_s_address_may_have_a_drive(tmp_path):
    assert Path(find_mesh("file:///C:/meshes/arm.stl", tmp_path / "r.urdf")) == tmp_path / "C:/meshes/arm.stl"
