"""An argument that can't be honoured is named, and a copy behaves as its original does."""

import copy
import pickle

import numpy as np
import pytest
from mechanisms import rod_pendulum

import holonom as hn


@pytest.mark.parametrize("pose", [lambda: 3, lambda: hn.equilibrium(hn.load("double-pendulum"))])
def test_a_bad_pose_is_named_by_its_keyword(pose):
    model = rod_pendulum()
    with pytest.raises(hn.InputError, match=r"^about: "):
        hn.linearize(model, about=pose())
    with pytest.raises(hn.InputError, match=r"^at: "):
        hn.jacobian(model, next(iter(model.bodies)), at=pose())


def test_a_free_chain_names_the_keys_of_the_joint_that_it_lacks():
    points = [[0, 0], [1, 0], [2, 0]]
    with pytest.warns(hn.HolonomWarning, match="takes no velocity"):
        hn.Model(dimensions=2).add_chain("link", points, mass=1, attach=None, velocity=[1, 2], damping=1)
    with pytest.warns(hn.HolonomWarning, match="takes no damping"):
        hn.Model(dimensions=2).add_chain("link", points[:2], mass=1, attach=None, damping=1)
    model = hn.Model(dimensions=2)
    model.add_chain("link", points, mass=1, attach=None, velocity=[0, 2], damping=1)
    assert list(model.joints) == ["link1"]


class Integral:
    def __init__(self):
        self.total, self.sums, self.log = 0.0, np.zeros(1), []

    def __call__(self, t, state):
        self.total -= 0.01 * state["shoulder.position"]
        self.sums += 0.01
        self.log.append(t)
        return 5 * self.total + self.sums[0] + 0.01 * len(self.log)


@pytest.mark.filterwarnings("ignore:What a Python function remembers")
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda sim: pickle.loads(pickle.dumps(sim))])
def test_a_copied_simulator_resets_its_controller_as_the_original_does(duplicate):
    model = hn.load("double-pendulum")
    model.add_controller("trim", Integral(), "shoulder", period=0.01, compile=False)
    original = hn.Simulator(model)
    original.advance(0.205)
    first = original["shoulder.position"]
    for sim in (duplicate(original), original):
        sim.advance(0.1)
        sim.reset()
        sim.advance(0.205)
        assert sim["shoulder.position"] == first
