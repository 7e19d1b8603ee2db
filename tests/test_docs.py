"""The manual's code runs, and its tables are those of the methods and the kinds of part."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import holonom as hn
from holonom.methods.catalogue import METHODS

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"))


def test_the_tutorial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("crank.toml").write_text(blocks("docs/tutorial.md", "toml")[0], "utf-8")
    for command in blocks("docs/tutorial.md", "sh")[0].splitlines():
        assert cli(*shlex.split(command)[1:])[0] == 0
    exec("\n".join(blocks("docs/tutorial.md", "python")), names := {})
    assert names["sim"].t == 0.1


def test_the_valve_train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = (ROOT / "src/holonom/examples/valve-train.toml").read_text("utf-8")
    assert all(table in model for block in blocks("docs/valve-train.md", "toml") for table in block.split("\n\n"))
    exec("\n".join(blocks("docs/valve-train.md", "python")), names := {})
    assert names["rest"]["seat.fy"] == pytest.approx(-180, rel=1e-3)
    assert names["turn"]["guide.position"].max() == pytest.approx(7.9e-3, rel=1e-3)
    assert names["floats"] == 7000
    assert names["least_force"](7000) > 50


def test_the_readme(capsys):
    exec(blocks("README.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("1.93333")


@pytest.mark.parametrize(("page", "maker"), [("methods", "methods"), ("model", "reference")])
def test_the_generated_tables_are_current(page, maker):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert runpy.run_path(str(ROOT / f"docs/make_{maker}.py"))["rewritten"](text) == text


@pytest.mark.parametrize(
    "page", ["analysis", "arrays", "beams", "sweeps", "seeing", "switches", "transmissions", "laws"]
)
def test_the_python_of_each_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(f"docs/{page}.md", "python")), names := {})
    assert "hn" in names


def test_the_gallery_shows_every_example():
    page = runpy.run_path(str(ROOT / "docs/make_gallery.py"))["page"]()
    assert page == (ROOT / "docs/gallery.md").read_text("utf-8")
    assert all((ROOT / "docs" / picture).is_file() for picture in re.findall(r"\((gallery/.*?)\)", page))


def test_the_commands_for_a_long_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in blocks("docs/running.md", "sh")[0].splitlines():
        assert cli(*shlex.split(command)[1:])[0] == 0
    assert Path("run.csv").read_text("utf-8").splitlines()[-1].startswith("200.0,")


def test_the_method_that_the_manual_adds_has_its_order(monkeypatch):
    exec(blocks("docs/extending.md", "python")[-1], names := {})
    monkeypatch.setitem(METHODS, "heun", names["HEUN"])
    assert hn.compare(hn.load("pendulum"), ["heun"], until=2, dt=0.01).rows[-1].order == pytest.approx(2, abs=0.1)
