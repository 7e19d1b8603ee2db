"""Every kind in the registry, and the joint that the manual adds from outside the package."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
from mechanisms import FORMS, Dice, G, add_random_body, assert_same_columns
from test_docs import blocks

import holonom as hn
from holonom.parts import Joint, register
from holonom.parts.registry import CONSTRAINTS, FORCES, JOINTS, SENSORS, SHAPES
from holonom.view.motion import StateReader
from holonom.view.scene import Scene

TABLES = {"joints": JOINTS, "forces": FORCES, "constraints": CONSTRAINTS, "sensors": SENSORS}
KINDS = [(table, kind.name) for table, registry in TABLES.items() for kind in registry]


def with_example(table, name, dimensions, reverse=False):
    """Two bodies with an example of the kind on them, or None. They are free, unless the kind needs hinges."""
    for hinged in (False, True):
        dice = Dice(7, dimensions)
        model = hn.Model(dimensions=dimensions, gravity=dice.vector())
        dice.bodies = [add_random_body(model, body, dice) for body in "ab"][:: -1 if reverse else 1]
        dice.body = "b"
        for body in "ab" if hinged else "a":
            keys = {"between": ["ground", body], "at": dice.vector(), "axis": [0, 0, 1]}
            dice.scalar_joints.append(model.add_joint(f"hinge {body}", "revolute", **keys))
        if (keys := TABLES[table][name].example(dice)) is not None:
            model.add(table, "example", {"type": name, **keys})
            return model
    return None


def assert_both_coordinates_agree(model):
    runs = [hn.simulate(model, 0.3, tol=1e-11, every=0.1, coordinates=form) for form in ("joint", "cartesian")]
    assert [run.summary.coordinates for run in runs] == ["joint", "cartesian"]
    assert_same_columns(*runs, 1e-7)
    assert runs[0].summary.energy_error < 1e-7 * runs[0].summary.energy_scale + 1e-11
    return runs[0]


@pytest.mark.filterwarnings("ignore:The pose as written")
@pytest.mark.parametrize(("table", "name"), KINDS)
def test_each_kind_runs_in_both_coordinates_and_has_its_columns(table, name):
    model = with_example(table, name, 3, reverse=True)
    result = assert_both_coordinates_agree(model)
    assert {f"example.{column}" for column in TABLES[table][name].columns(3)} <= set(result.columns)


def test_no_other_file_names_a_kind():
    """The readers translate other formats' words, and the builders and `add_spring` are named for their parts."""
    package = Path(hn.__file__).parent
    words = {kind.name for kind in (*JOINTS, *CONSTRAINTS, *SHAPES)} | {"spring", "drag"}
    words -= {"gear"}  # also an argument of `size`
    for file in package.rglob("*.py"):
        place = file.relative_to(package).as_posix()
        if not place.startswith(("parts/", "formats/", "examples/", "model/builders.py", "model/model.py")):
            named = words & set(re.findall(r"""(?:==|!=|in \(|in \[|in \{) ?["'](\w+)["']""", file.read_text("utf-8")))
            assert not named, f"{place} asks for {named}"


def test_a_joint_keeps_the_keys_of_another_kind_until_it_runs():
    model = with_example("joints", "screw", 3)
    model.set("example.type", "fixed")
    assert model.joints["example"].pitch == 0.5 and model.joints["example"].limits is None
    with pytest.raises(hn.InputError, match="the type fixed has no armature"):
        hn.check(model)


@pytest.fixture
def slot(monkeypatch):
    for name, value in vars(JOINTS).items():
        monkeypatch.setattr(JOINTS, name, copy.copy(value))
    exec(blocks("docs/extending.md", "python")[0], names := {"__name__": "manual"})
    return names["Slot"]


def test_a_joint_from_outside_loads_runs_reports_and_is_drawn(slot, tmp_path):
    (file := tmp_path / "slot.toml").write_text(blocks("docs/extending.md", "toml")[0], "utf-8")
    model = hn.load(file)
    assert isinstance(model.joints["groove"], slot)
    result = assert_both_coordinates_agree(model)

    # Nothing acts along the groove, and a level rod that is held at one end starts with a quarter of its weight there.
    np.testing.assert_allclose([result["rod.x"] - 0.5, result["groove.fx"], result["groove.tz"]], 0, atol=1e-9)
    assert result["groove.fy"][0] == pytest.approx(G / 4)
    np.testing.assert_allclose(result["groove.fy"], result["rod.ay"] + G, atol=1e-9)

    def pieces(model):
        assembled = hn.Simulator(model)._system.assembled
        frame = StateReader(assembled).frame(assembled.start)
        return sum(len(group.positions) for group in Scene(model, [frame]).place(frame))

    bare = model.copy()
    bare.remove("groove")
    assert pieces(model) >= pieces(bare) + 2
    hn.animate(model, tmp_path / "slot.png", until=0.3)
    hn.save(model, tmp_path / "again.toml")
    assert list(hn.load(tmp_path / "again.toml").parts()) == list(model.parts())


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_joint_from_outside_goes_into_the_tree_either_way_round(slot, dimensions, reverse):
    model = with_example("joints", "slot", dimensions, reverse)
    assert_both_coordinates_agree(model)
    assert hn.simulate(model, 0.1, **FORMS["joint"]).summary.position_drift is None


def test_a_kind_needs_a_name_of_its_own():
    with pytest.raises(hn.InputError, match='the type "hinge" is taken by Revolute'):
        register(type("Door", (Joint,), {"name": "hinge", "__module__": __name__}))
    with pytest.raises(hn.InputError, match="needs a name"):
        register(type("Door", (Joint,), {"__module__": __name__}))
    with pytest.raises(hn.InputError, match="no kind of part"):
        register(dict)
