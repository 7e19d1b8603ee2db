"""The builders, and the looped path on models that are too large to unroll."""

import tracemalloc

import numpy as np
import pytest
from mechanisms import FORMS, Dice, G, add_random_body, assert_same_columns, parallelogram, plane_model

import holonom as hn
from holonom.contact import path_delassus
from holonom.parts.registry import JOINTS

LOOPED_TREE = {"coordinates": "joint", "options": {"compile": "looped"}}


def test_a_string_of_beads_has_its_lowest_frequency():
    model, x = hn.Model(dimensions=2), np.arange(202.0)
    points = np.c_[x + 0.01 * np.sin(np.pi * x / 201), 0 * x]
    names = model.add_network("p", points, np.c_[x[:-1], x[1:]], mass=2, stiffness=50, rest_length=1, fixed=[0, 201])
    result = hn.simulate(model, 200, columns=[f"{names[100]}.x"])
    assert result.period("p100.x") == pytest.approx(2 * np.pi / (10 * np.sin(np.pi / 402)), rel=1e-6)


def test_a_cloth_from_a_file_records_only_what_is_asked(tmp_path):
    model, side = hn.Model(gravity=[0, 0, -G]), 30
    points = np.array([(i, j, 0) for i, j in np.ndindex(side, side)]).reshape(side, side, 3) / side
    names = model.add_grid("p", points, mass=1e-3, stiffness=100, damping=0.01, fixed=[(0, 0), (0, -1)], diagonals=2)
    hn.save(model, tmp_path / "cloth.toml")
    model, corner = hn.load(tmp_path / "cloth.toml"), f"{names[-1][-1]}.z"
    assert (len(model.particles), len(model.forces)) == (side**2 - 2, 2 * side * (side - 1) + 2 * (side - 1) ** 2)
    hn.simulate(model, 0.001, columns=[corner])
    tracemalloc.start()
    result = hn.simulate(model, 0.05, every=1e-5, columns=[corner])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6  # the states of these rows would take 200 MB
    assert result[corner][-1] == pytest.approx(-G * 0.05**2 / 2, rel=1e-3)
    assert result.summary.energy_error < 1e-7 * result.summary.energy_scale


@pytest.mark.parametrize(("dimensions", "joint"), [(2, "revolute"), (3, "revolute"), (3, "spherical")])
def test_a_chain_in_both_coordinates(dimensions, joint):
    model, points = plane_model(dimensions), np.cumsum(np.random.default_rng(0).normal(size=(10, dimensions)), axis=0)
    spatial = {"inertia": [0.1, 0.2, 0.2], "axis": [[0, 0, 1], [1, 0, 0]] if joint == "revolute" else None}
    model.add_chain("link", points, mass=np.arange(1, 10), joint=joint, **(spatial if dimensions == 3 else {}))
    runs = [hn.simulate(model, 0.5, every=0.1, tol=1e-12, **FORMS[form]) for form in ("joint", "looped")]
    assert_same_columns(*runs, 1e-7)


def test_a_long_loop_with_a_mass_ratio_of_a_million():
    model, angle = plane_model(), np.linspace(0.2, np.pi - 0.2, 201)
    points = np.c_[np.cos(angle), -np.sin(angle)]
    links = model.add_chain("link", points, mass=np.where(np.arange(200) == 100, 1e3, 1e-3))
    model.add_joint("end", "revolute", between=[links[-1], "ground"], at=points[-1])
    summary = hn.simulate(model, 0.05, columns=[]).summary
    assert (summary.coordinates, summary.compiled) == ("cartesian", "looped")
    assert summary.position_drift < 1e-9
    assert summary.energy_error < 1e-6 * summary.energy_scale


def test_auto_unrolls_a_short_chain_and_loops_over_a_long_one():
    def form(links):
        model = plane_model()
        model.add_chain("link", np.c_[np.arange(links + 1), np.zeros(links + 1)], mass=1)
        summary = hn.simulate(model, 0.01, columns=[]).summary
        return summary.coordinates, summary.compiled

    assert (form(5), form(500)) == (("joint", "unrolled"), ("joint", "looped"))


@pytest.mark.parametrize(("seed", "dimensions"), [(0, 2), (1, 3)])
def test_a_looped_tree_moves_as_in_cartesian_coordinates(seed, dimensions):
    model, dice = plane_model(dimensions), Dice(seed, dimensions)
    spatial = {"inertia": [0.1, 0.2, 0.2], "axis": [dice.vector() for _ in range(3)]} if dimensions == 3 else {}
    points = np.cumsum([dice.vector() for _ in range(13)], axis=0)
    links = model.add_chain("link", points, mass=np.arange(1, 13), damping=0.2, armature=0.05, velocity=1, **spatial)
    kinds = ["prismatic", "fixed", "revolute" if dimensions == 2 else "spherical"]
    for i, kind in enumerate(kinds):
        dice.bodies = [links[3 * i + 2], add_random_body(model, f"twig{i}", dice)]
        model.add("joints", f"twig{i}", dice.pick([JOINTS[kind]]))
    model.add_particle("bob", mass=1, position=dice.vector())
    model.add_force("spring", "spring", between=["bob", "twig0"], stiffness=20)
    runs = [hn.simulate(model, 0.2, tol=1e-12, every=0.1, **form) for form in (LOOPED_TREE, FORMS["looped"])]
    assert (runs[0].summary.coordinates, runs[0].summary.compiled) == ("joint", "looped")
    assert_same_columns(*runs, 1e-7)


def test_a_loop_is_refused_in_looped_joint_coordinates():
    with pytest.raises(hn.InputError, match="looped only for a tree"):
        hn.simulate(parallelogram(), 0.1, **LOOPED_TREE)


def test_a_long_chain_in_contact_responds_as_by_whole_solves(monkeypatch):
    def run():
        model = hn.Model(gravity=[0, 0, -G])
        model.set_contact(friction=0.5)
        model.add_plane("floor", normal=[0, 0, 1])
        model.add_chain("link", [[0.1 * i, 0, 0.1] for i in range(61)], mass=1, inertia=[0.01] * 3, axis=[0, 1, 0])
        ball = {"type": "sphere", "radius": 0.05}
        for i in range(5, 60, 9):
            model.add_body(f"foot{i}", mass=1, shape=ball, position=[0.1 * i, 0.01, 0.05])
            model.add_joint(f"ankle{i}", "spherical", between=[f"link{i}", f"foot{i}"], at=[0.1 * i, 0, 0.1])
        model.add_body("ball", mass=2, shape=ball, position=[0.5, 0.12, 0.05], velocity=[0.2, -1, 0])
        columns = ["ball.vx", "ball.vy", "link30.z", "foot5.y", "floor.fz"]
        return hn.simulate(model, 0.05, dt=1e-3, every=0.01, columns=columns, coordinates="cartesian")

    at_once = run()
    monkeypatch.setattr(path_delassus, "FEWEST_UNKNOWNS", np.inf)
    assert_same_columns(at_once, run(), 1e-7)
    assert at_once["ball.vy"][-1] > -0.7
