"""The assembly's stages against closed forms, its two kinds of constraints against each other, and foreign joints."""

import copy

import numpy as np
import pytest
from mechanisms import G, add_hinge, add_rod, four_bar, plane_model

import holonom as hn
from holonom.assembly.constraints import Constraints
from holonom.assembly.model import assemble_model
from holonom.assembly.newton import TO_ROUNDING
from holonom.assembly.stages import follow_branch, slide_to_nearest
from holonom.assembly.starts import find_starts
from holonom.model.varying import with_parameters
from holonom.parts import register
from holonom.parts.joints.revolute import Revolute
from holonom.parts.registry import JOINTS


class Circle(Constraints):
    """A point in the plane, with rows for its distance from the origin and, if `with_x`, for its x."""

    unit = position_unit = np.ones(2)
    turning = slice(None)
    scales = 1.0

    def __init__(self, with_x=False):
        self.rows = 2 if with_x else 1

    def values(self, y):
        return np.column_stack([np.hypot(*y.T), y[:, 0]])[:, : self.rows]

    def linearize(self, y, damping=0.0):
        linear = copy.copy(self)
        linear.slopes = np.stack([y / np.hypot(*y.T)[:, None], np.tile([1.0, 0.0], (len(y), 1))], 1)[:, : self.rows]
        return linear

    def solve(self, rows, forces=None):
        free = np.zeros((len(rows), 2, 1)) if forces is None else forces[:, :, None]
        return (free + np.linalg.pinv(self.slopes) @ (rows[:, :, None] - self.slopes @ free))[:, :, 0]

    def moved(self, y, move):
        return y + move

    def difference(self, y, base):
        return y - base


class UnitCircle(Circle):
    def values(self, y):
        return super().values(y) - 1


def test_each_run_closes_or_fails_by_itself():
    y, closed = TO_ROUNDING.close(Circle(), np.tile([3.0, 4.0], (3, 1)), np.array([[1.0], [-1.0], [5.0]]))
    assert closed.tolist() == [True, False, True]
    np.testing.assert_allclose(y[closed], [[0.6, 0.8], [3, 4]], rtol=1e-14)


def test_sliding_ends_at_the_nearest_point_of_a_circle():
    written = np.array([[0.3, 0.4], [0.9, -0.1], [1.2, 0.9], [2.0, 1.5]])

    def distance(runs, y):
        return np.sum((y - written[runs]) ** 2, axis=1), y - written[runs]

    y, settled = slide_to_nearest(UnitCircle(), np.tile([0.0, 1.0], (4, 1)), distance)
    assert settled.all()
    np.testing.assert_allclose(y, written / np.hypot(*written.T)[:, None], atol=1e-10)


def test_continuation_keeps_to_its_branch_and_stops_where_it_ends():
    start = np.array([[0.6, 0.8], [0.6, -0.8], [0.6, 0.8]])
    y, arrived = follow_branch(Circle(with_x=True), start, np.array([[1, -0.96], [1, -0.96], [1, 1.5]]))
    assert arrived.tolist() == [True, True, False]
    np.testing.assert_allclose(y[:2], [[-0.96, 0.28], [-0.96, -0.28]], atol=1e-11)
    np.testing.assert_allclose(y[2], [1, 0], atol=1e-3)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("placed", [False, True])
def test_many_starts_are_those_of_single_runs_whatever_the_batch(dimensions, placed):
    model = four_bar((0.3, 0.4), (1.2, 0.9), dimensions, velocity=2, **({"position": 2.5} if placed else {}))
    zeros = [0] * (dimensions - 1)
    model.update("joints", "C", {"at": None, "points": [[0.55, *zeros], [0.45, *zeros]]})
    model, (name,) = with_parameters(model, ["C.points.0.0"])
    starts = find_starts(assemble_model(model))
    values = np.array([[0.42], [0.5], [9.0], [0.63]])  # the third is too long for the loop to close
    (*_, together), ok = starts.stages(values)
    assert ok.tolist() == [True, True, False, True]
    for run in np.flatnonzero(ok):
        (*_, alone), _ = starts.stages(values[[run]])
        np.testing.assert_array_equal(alone[0], together[run])
        model.set(name, values[run, 0])
        np.testing.assert_allclose(starts.cartesian(alone, values[[run]])[0], assemble_model(model).start, atol=1e-10)


class Door(Revolute):
    name = "door"
    synonyms = ()


class Latch(Revolute):
    """It gives its motion by rows alone."""

    name = "latch"
    synonyms = ()

    @classmethod
    def freedoms(cls, element, flat):
        return None


@pytest.mark.parametrize("kind", [Door, Latch])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_joint_from_outside_is_placed_and_analysed(kind, dimensions, monkeypatch):
    for name, value in vars(JOINTS).items():
        monkeypatch.setattr(JOINTS, name, copy.copy(value))
    register(kind)
    model = plane_model(dimensions)
    add_hinge(model, "pivot", ["ground", add_rod(model, "rod", (0, 0), (1, 0))], (0, 0), position=-4.0, velocity=3)
    model.set("pivot.type", kind.name)

    assembled = assemble_model(model)
    found = assembled.read(["pivot.position", "rod.x", "rod.vy"], assembled.start)
    np.testing.assert_allclose(found, [-4, 0.5 * np.cos(4), 1.5 * np.cos(4)], atol=1e-12)
    assert hn.equilibrium(model, hold="pivot")["pivot.effort"] == pytest.approx(0.5 * G * np.cos(4))
    assert hn.equilibrium(model)["rod.y"] == pytest.approx(-0.5)
    turn = hn.travel(model, "pivot")
    assert np.ptp(turn["pivot.position"]) == pytest.approx(2 * np.pi)
    np.testing.assert_allclose(turn["rod.y"], 0.5 * np.sin(turn["pivot.position"]), atol=1e-10)
