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


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Do as a page says: save its files, run its `commands` if asked, and then its Python. Gives the Python's names."""
    monkeypatch.chdir(tmp_path)

    def run(name, commands=False):
        page = f"docs/{name}.md"
        text = (ROOT / page).read_text("utf-8")
        for file, content in re.findall(r"(?s)Save this as `(\S+)`[^`]*```\w+\n(.*?)```", text):
            Path(file).write_text(content, "utf-8")
        for command in "".join(blocks(page, "sh")).splitlines() if commands else ():
            assert cli(*shlex.split(command)[1:])[0] == 0
        exec("\n".join(blocks(page, "python")), names := {})
        return names

    return run


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.is_file() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


def test_the_tutorial(follow):
    assert follow("tutorial", commands=True)["sim"].t == 0.1


def test_the_valve_train(follow):
    model = (ROOT / "src/holonom/examples/valve-train.toml").read_text("utf-8")
    assert all(table in model for block in blocks("docs/valve-train.md", "toml") for table in block.split("\n\n"))
    names = follow("valve-train")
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
    "page",
    ["arrays", "beams", "control", "functions", "laws", "model", "seeing", "sweeps", "switches", "transmissions"],
)
def test_the_python_of_each_page(page, follow):
    assert "hn" in follow(page)


def test_the_pendulum_at_rest(follow):
    rest = follow("analysis")["rest"]
    assert rest.stability == "stable" and rest["shoulder.fy"] == pytest.approx(3 * 9.81)


def test_the_comparison_of_methods(follow):
    orders = {row.method: row.order for row in follow("methods")["comparison"].rows}
    assert (orders["euler"], orders["rk4"]) == pytest.approx((1, 4), abs=0.3)


def test_the_torque_that_holds_the_urdf_arm(follow, capsys):
    follow("robots")
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(-2 * 9.81 * 0.3)


def test_mujoco_and_holonom_print_the_same(follow):
    pytest.importorskip("mujoco")
    names = follow("mujoco")
    assert names["sim"].q == pytest.approx(names["d"].qpos, abs=1e-9)
    assert names["sim"]["hand.z"] == pytest.approx(names["d"].site("hand").xpos[2], abs=1e-9)


def test_the_ball_that_bounces_to_rest(follow):
    result = follow("contact")["result"]
    assert result.contact_events["t"][0] == pytest.approx((2 / 9.81) ** 0.5)
    assert (result["hit.gap"].max(), result["ball.contact_fz"][-1]) == pytest.approx((1, 0.5 * 9.81))


def test_events_beside_time_stepping(follow):
    names = follow("contact-methods")
    assert names["by_events"].summary.steps < 100
    assert abs(names["by_steps"]["ball.z"] - names["by_events"]["ball.z"]).max() == pytest.approx(6e-4, abs=5e-5)
    assert (names["result"].summary.method, names["result"].summary.coordinates) == ("moreau-jean", "joint")


def test_the_ball_that_rolls_into_a_valley(follow):
    """It rolls at 5/7 of g sin α, where tan α = 0.2."""
    rolled = 5 / 7 * 9.81 * 0.2 / 1.04 / 2
    assert follow("shapes")["result"]["ball.x"][-1] == pytest.approx(-0.8 + rolled, abs=0.005)


def test_the_peak_force_of_two_steel_balls(follow):
    depth = (5 * (0.03 * 0.11 / 0.14) * 2**2 / (4 * 1.2e10)) ** 0.4
    assert follow("compliant-contact")["result"]["blow.normal"].max() == pytest.approx(1.2e10 * depth**1.5, rel=1e-3)


def test_a_refusal_names_the_parts(follow, capsys):
    follow("limits")
    assert capsys.readouterr().out.startswith("rk4 can't honour contact: contact, planes.floor. Use one of: ")


def test_the_gallery_shows_every_example():
    page = runpy.run_path(str(ROOT / "docs/make_gallery.py"))["page"]()
    assert page == (ROOT / "docs/gallery.md").read_text("utf-8")
    assert all((ROOT / "docs" / picture).is_file() for picture in re.findall(r"\((gallery/.*?)\)", page))


def test_the_commands_of_a_run_and_of_a_long_one(follow):
    assert follow("running", commands=True)["sim"].t == pytest.approx(0.5)
    assert Path("run.csv").read_text("utf-8").splitlines()[-1].startswith("200.0,")


def test_the_method_that_the_manual_adds_has_its_order(monkeypatch):
    exec(blocks("docs/extending.md", "python")[-1], names := {})
    monkeypatch.setitem(METHODS, "heun", names["HEUN"])
    assert hn.compare(hn.load("pendulum"), ["heun"], until=2, dt=0.01).rows[-1].order == pytest.approx(2, abs=0.1)
