"""What a run writes in a controller object is undone when the next run starts."""

import array
import functools
import gc
import random
import threading
import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import holonom as hn
from holonom.model import controller_memory
from holonom.model.controller_memory import noting_writes, start_afresh


class Ramp:
    """Ten samples of 0.1 s bring a cart of 1 kg to 0.55 m/s for each unit of gain."""

    def __init__(self):
        self.gain, self.force, self.log = 1.0, 0.0, []
        self.fails_at = np.inf
        self.lock = threading.Lock()

    def __call__(self, t, state):
        self.force += 0.1
        self.log.append(t)
        if t > self.fails_at:
            raise LookupError("the sensor is gone")
        return self.gain * self.force


class Slotted:
    __slots__ = ("__count", "late")

    def __init__(self):
        self.__count = 0

    def count(self):
        self.__count += 1
        self.late = getattr(self, "late", 0) + 1
        return self.__count + self.late


class Everything:
    shared = []  # noqa: RUF012

    def __init__(self):
        self.inner = SimpleNamespace(pair=(Slotted(), {"sum": 0.0}))
        self.window, self.ring, self.seen = deque(maxlen=3), [0, 0], set()
        self.numbers, self.packed = np.array([2.0, 0.0, np.nan]), array.array("d")
        self.noise = np.random.default_rng(1), np.random.RandomState(2), random.Random(3)
        self.phase = self.first

    def first(self):
        self.phase = self.second
        return 1

    def second(self):
        return 2

    def __call__(self):
        slotted, sums = self.inner.pair
        sums["sum"] += 1
        sums[len(sums)] = 0
        self.ring.append(self.ring.pop(0) + 1)
        self.numbers[1] += self.numbers[0]
        for log in (self.window, self.shared, self.packed):
            log.append(len(log))
        self.seen.add(len(self.seen))
        containers = (sums.values(), self.window, self.ring, self.seen, self.shared, self.packed, self.numbers[:2])
        return [slotted.count(), self.phase(), *map(list, containers), *(source.random() for source in self.noise)]


def run(law, calls=5):
    start_afresh([law])
    with noting_writes([law]):
        return [law() for _ in range(calls)]


def cart(law, period=0.1, **joint):
    model = hn.Model(dimensions=2)
    model.add_body("cart", mass=1, inertia=1)
    model.add_joint("rail", "prismatic", between=["ground", "cart"], axis=[1, 0], **joint)
    model.add_controller("push", law, "rail", period=period, compile=False)
    return model


def speed(model, **settings):
    return hn.simulate(model, 1, **settings)["rail.velocity"][-1]


@pytest.mark.parametrize(
    "make", [Everything, lambda: Slotted().count, lambda: functools.partial(Everything.__call__, Everything())]
)
def test_every_kind_of_memory_is_undone(make):
    law = make()
    first = run(law)
    assert first[0] != first[1]
    assert run(law, 2) == first[:2]
    assert run(law) == first
    start_afresh([law])


def test_what_the_user_sets_beside_the_memory_is_kept():
    law = Everything()
    run(law)
    law.numbers[0] = 3.0
    law.inner.pair[1]["sum"] = 100.0
    for _ in range(2):
        run(law)
        assert (law.numbers[1], law.inner.pair[1]["sum"]) == (15, 105)
    start_afresh([law])


def test_a_plain_function_and_a_list_handed_to_a_new_object_are_left_alone():
    calls, log = [], []
    for _ in range(2):
        run(lambda: calls.append(1))
        law = Ramp()
        law.log = log
        with noting_writes([law]):
            law(0, None)
        start_afresh([Ramp()])
    assert (len(calls), len(log)) == (10, 2)


def test_nothing_is_kept_of_an_object_that_is_gone():
    start_afresh([print])
    known = set(controller_memory._written)
    law, slotted = Everything(), Slotted()
    law.shared = []
    run(law)
    run(slotted.count)
    reference = weakref.ref(law)
    del law, slotted
    gc.collect()
    assert reference() is None
    for _ in range(2):
        start_afresh([print])
    assert set(controller_memory._written) <= known


def test_runs_of_any_model_start_afresh_even_after_a_failure():
    ramp = Ramp()
    ramp.fails_at = 0.5
    with pytest.raises(LookupError):
        speed(cart(ramp))
    ramp.fails_at = np.inf
    assert speed(cart(ramp)) == pytest.approx(0.55)
    log = list(ramp.log)
    ramp.gain = 2.0
    assert speed(cart(ramp), verify=True) == pytest.approx(1.1)
    assert ramp.log == log
    assert speed(cart(ramp)) == pytest.approx(1.1)


def test_after_verify_the_object_shows_the_first_run():
    ramp = Ramp()
    ramp.gain = 0.0
    model = cart(ramp, period=None)
    speed(model, method="rk4", dt=0.1)
    log = list(ramp.log)
    speed(model, method="rk4", dt=0.1, verify=True)
    assert ramp.log == log


def test_a_resumed_run_goes_on_with_the_memory(tmp_path):
    model = cart(ramp := Ramp())
    hn.simulate(model, 0.55, every=0.05, checkpoint=tmp_path / "run.npz")
    with pytest.warns(UserWarning, match="not part of a snapshot"):
        speed(model, resume=tmp_path / "run.npz")
    assert sorted(set(ramp.log))[:10] == pytest.approx(np.arange(10) / 10)
    assert speed(model) == pytest.approx(0.55)


def test_reset_undoes_the_steps_and_keeps_a_gain_set_between_them():
    ramp = Ramp()
    sim = hn.Simulator(model := cart(ramp))
    sim.advance(0.35)
    ramp.gain = 2.0
    sim.advance(0.35)
    sim.reset()
    for _ in range(4):
        sim.advance(0.25)
    assert sim["rail.velocity"] == pytest.approx(1.1)
    assert speed(model) == pytest.approx(1.1)


def test_reset_undoes_the_calls_for_a_column():
    ramp = Ramp()
    sim = hn.Simulator(cart(ramp, period=None))
    first = sim["rail.effort"]
    sim["rail.position"] = 1.0
    assert sim["rail.effort"] > first
    sim.reset()
    assert sim["rail.effort"] == first


def test_each_run_of_a_sweep_has_a_fresh_copy_though_a_lock_cannot_be_copied():
    ramp = Ramp()
    speed(model := cart(ramp))
    runs = hn.sweep(model, {"cart.mass": [1, 2, 5]}, until=1, workers=2)
    assert runs["rail.velocity"][:, -1] == pytest.approx([0.55, 0.275, 0.11])
    assert ramp.log == []


def test_a_memory_that_the_code_does_not_show_is_not_traced_away():
    class Counter:
        def __init__(self):
            self.total = np.zeros(1)

        def __call__(self, t, state):
            total = self.total
            total += 1e-12
            return 1 + total[0]

    counter = Counter()
    model = cart(counter)
    model.remove("controllers.push")
    model.add_controller("push", counter, "rail", period=0.1)
    with pytest.warns(UserWarning, match="stores or fetches"):
        hn.simulate(model, 0.95)
    assert counter.total[0] / 1e-12 == pytest.approx(10)
