"""Sampled controllers: their clocks, and the queues that delay their efforts."""

import math

import numpy as np

from holonom.codegen.callbacks import Callback
from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.program import Call, Place, Reader, Stage, Store
from holonom.codegen.structs import Floats, Function, shifted
from holonom.equations.control_laws import TracedLaw
from holonom.errors import InputError
from holonom.methods.stepper import Stepper
from holonom.model.columns import find_column
from holonom.simulation.output_times import whole_rate
from holonom.system.readings import Readings, called_back
from holonom.system.rows import row_size
from holonom.system.system import System

SIMULTANEOUS = 1e-9  # of a period


class Sampled(Function):
    """Called at t, it does what is due, and lowers out[0] to the time of what is due next."""

    law: Function  # out = the efforts for the state y, (count,)
    period: float  # in s
    per_second: float  # 1 / period if that is a whole number, and otherwise 0
    delay: float  # from a sample to its efforts, in s
    count: int  # joints
    efforts: Floats  # (count,) the inputs of the equations, in N or N m
    cartesian_efforts: Floats  # (count,) those of the Cartesian equations, which may be the same
    queue: Floats  # (depth, count) a ring of the efforts that wait for their delay
    depth: int
    sampled: int  # samples taken so far
    applied: int  # samples whose efforts have been applied


@kernel
def time_of(c: Sampled, sample: int) -> float:
    """sample · period, as the nearest double where it can be."""
    return sample / c.per_second if c.per_second else sample * c.period


@kernel
def tick(c: Sampled, t: float, y: Floats, out: Floats) -> int:
    now = t + SIMULTANEOUS * c.period + 4e-16 * abs(t)
    if time_of(c, c.sampled) <= now:
        call(c.law, time_of(c, c.sampled), y, shifted(c.queue, c.count * (c.sampled % c.depth)))
        c.sampled += 1
    if c.applied < c.sampled and time_of(c, c.applied) + c.delay <= now:
        copy(shifted(c.queue, c.count * (c.applied % c.depth)), c.efforts, c.count)
        copy(c.efforts, c.cartesian_efforts, c.count)
        c.applied += 1
    out[0] = min(out[0], time_of(c, c.sampled), time_of(c, c.applied) + c.delay)
    return 0


def sampled_control(system: System, stepper: Stepper, source: str) -> tuple[Function | None, float, list[Callback]]:
    """The function that runs all the sampled controllers, their shortest period, and the Python that it calls."""
    stages: list[Stage] = []
    callbacks = []
    shortest = math.inf
    for name, controller in system.model.controllers.items():
        if not controller.is_sampled:
            continue
        traced = system.assembled.mechanism.laws[name]
        period, delay = controller.timing
        if isinstance(traced, TracedLaw):
            law = _compiled_law(name, traced, system, stepper, source)
        else:
            law = called_back(name, controller, Readings(system, stepper.observing, source))
            callbacks.append(law)
        c = Sampled(code=compiled(tick), law=law, period=period, delay=delay, count=len(controller.joints))
        c.per_second = whole_rate(period)
        c.efforts = system.efforts_from(controller.joints[0])
        c.cartesian_efforts = system.in_cartesian.efforts_from(controller.joints[0])
        c.depth = math.ceil(delay / period) + 2
        c.queue = np.zeros(c.depth * c.count)
        shortest = min(shortest, period)
        stages.append(Call(c, Place("y", 0), Place("out", 0)))
    return system.bind(stages) if stages else None, shortest, callbacks


def _compiled_law(name: str, law: TracedLaw, system: System, stepper: Stepper, source: str) -> Function:
    parameters = system.equations.mechanism.parameters
    reader = Reader(1)
    columns = tuple(column for column in law.names if column != "t" and column not in parameters)
    try:
        for column in columns:
            find_column(system.model, column)
    except InputError as error:
        raise InputError(f"controllers.{name}: {error}") from None

    def lookup(key: str) -> object:
        if key in system.equations.layout.control_of:
            return reader.read(Place("inputs", system.equations.layout.control_of[key]))
        if key in parameters:
            return reader.constant([parameters[key]])
        return reader.read(Place("t", 0) if key == "t" else Place("work", columns.index(key)))

    observer = system.observer(columns, source)
    if system.feels_forces(columns):
        observer = stepper.observing(observer)
    work = np.zeros(row_size(columns))
    sensing = Call(observer, Place("y", 0), Place("work", 0))
    stores = [Store(effort, Place("out", k)) for k, effort in enumerate(law.efforts(lookup))]
    return system.bind([sensing, *reader.block(stores)], work)
