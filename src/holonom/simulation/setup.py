"""What `simulate` and `Simulator` share: a System for a model, and a stepper and a driver for the settings."""

import math
import weakref
from functools import partial
from typing import Any

import numpy as np

from holonom import limits
from holonom.assembly.model import assemble_model
from holonom.codegen.structs import Function
from holonom.errors import InputError
from holonom.methods.catalogue import able_to, check_honoured
from holonom.methods.method import Feature, JointCoordinates
from holonom.methods.stepper import Stepper, StepSettings
from holonom.methods.time_stepping import ContactStepper
from holonom.model.model import Model, require_model
from holonom.model.names import listing
from holonom.model.validation import may_touch
from holonom.simulation.driver import Driver, Watched
from holonom.simulation.sampling import sampled_control
from holonom.simulation.settings import Settings
from holonom.simulation.stiffness import spectral_radius
from holonom.system.system import Form, System, make_system

_LIMIT_SLACK = 1e-9  # so that a joint may start on its limit
# What has been compiled for each model. A run takes it out, so that no two share its memory.
_idle: weakref.WeakKeyDictionary[Model, tuple[Any, Any, dict[Any, System]]] = weakref.WeakKeyDictionary()


def take_system(model: Model, settings: Settings) -> System:
    revision, assembled, systems = _idle.pop(model, (None, None, {}))
    if assembled is None or revision != model._revision:
        assembled, systems = assemble_model(model), {}
    check_honoured(settings.method, assembled)
    key = _form_for(model, settings)
    if key not in systems:
        systems[key] = make_system(assembled, key)
    systems[key].siblings = systems
    if settings.coordinates == "joint" and assembled.called_back:
        settings.notes.append("A continuous controller that is called in Python needs Cartesian coordinates.")
    if settings.dt is None and not settings.method.adaptive:
        longest, every = systems[key].kept("contact step", partial(_contact_step, systems[key])), settings.every
        settings.dt = every / math.ceil(every / longest) if every else float(f"{longest:.1g}")
    return systems[key]


def _form_for(model: Model, settings: Settings) -> Form:
    """The form of the equations that the method works on."""
    method = settings.method
    if method.joint_coordinates is JointCoordinates.PREFERRED:
        coordinates = settings.coordinates
    elif method.joint_coordinates is JointCoordinates.ON_REQUEST and settings.coordinates == "joint":
        coordinates = "joint"
    else:
        coordinates = "cartesian"
    contact = method.nonsmooth or (Feature.CONTACT in method.honours and may_touch(model))
    style = settings.options.get("compile", "auto")
    if contact:
        style = "unrolled" if coordinates == "joint" else "looped"
    elif style == "auto" and not method.needs_only_flow:
        style = "looped"  # the method works on arrays, so unrolling would only speed up its rows
    return Form(coordinates, style, contact, method.stiff_springs_as_unknowns)


def _contact_step(system: System) -> float:
    """A free part falls under a thousandth of its size in it. Limbs need a shorter one, and so may springs."""
    flow = system.flow("none")
    fastest = spectral_radius(flow.rate, 0.0, system.start, 1e6 / flow.unit)
    return min((0.012 if system.equations.rows else 0.036) / (system.assembled.pace or 36.0), 0.5 / (fastest + 1e-100))


def give_back(model: Model, system: System) -> None:
    # A Python function may read variables that change between runs, so it is traced each time.
    if not system.has_python_functions:
        _idle[model] = (system.model._revision, system.assembled, system.siblings)


def start_stepper(system: System, settings: Settings) -> Stepper:
    method, span = settings.method, settings.until or 1.0
    system.reset()
    flow = system.flow(settings.stabilize, method.splits)
    flow.least_speed = 1e-4 * max(system.assembled.pace, 1 / span)
    if settings.stabilize == "baumgarte":
        # Critically damped, some times faster than the motion, and slow enough for the step to follow.
        rate = min(5 * max(system.assembled.pace, 10 / span), 0.5 / (settings.dt or 1e-300))
        alpha = settings.options.get("alpha", settings.options.get("beta", rate))
        system.set_baumgarte(alpha, settings.options.get("beta", alpha))
    system.kept("start is finite", lambda: system.check_start(flow))
    own = {key: value for key, value in settings.options.items() if key in method.options}
    build = partial(method.build, system, flow, own)
    stepper = build() if method.calls_python else system.kept((method, settings.stabilize, *own.items()), build)
    if settings.row_source == "reported":
        system.report_exact_multipliers(0.0, system.start)
    stepper.start(0.0, system.start, step_settings(system, settings))
    return stepper


def step_settings(system: System, settings: Settings) -> StepSettings:
    # Error control can't see a pulse, or a pair of events, that falls between the stages of a long step.
    span = settings.until or 1.0
    watchful = min(span / 100, 10 * (settings.every or math.inf)) if system.has_live_parts else math.inf
    max_step = settings.options.get("max_step", watchful if settings.until else max(watchful, span / 10))
    return StepSettings(settings.dt, settings.tol, span, max_step, 1 / (system.assembled.pace or 1e-300))


def equip(driver: Driver, system: System, settings: Settings) -> list[str]:
    """Have the driver run the model's controllers, and watch its events and limits. Returns warnings."""
    control, period, callbacks = sampled_control(system, driver.stepper, settings.row_source)
    driver.callbacks += system.callbacks + callbacks
    if isinstance(driver.stepper, ContactStepper):
        driver.most_per_call = 200  # a step in contact may cost a thousand times the one before it
    if control is not None:
        if (settings.until or 0) / period > limits.STEPS:
            raise InputError(
                f"controllers: a period of {period:g} s takes over {limits.STEPS:g} samples. Make it longer."
            )
        driver.sample(control, period, restarts=not isinstance(driver.stepper, ContactStepper))
    return watch_events(system, driver) + settings.method.doubts(system, settings.options)


def starting_at(model: Model, pose: Any) -> Model:
    """The model, or a copy of it that starts at a `Pose`."""
    require_model(model)
    if pose is None:
        return model
    if not hasattr(pose, "_start"):
        raise InputError("start: must be a pose, as equilibrium and inverse_kinematics return.")
    twin = model.copy()
    twin._start = pose._start
    return twin


def watched_events(system: System, paths: list[str]) -> list[Watched]:
    """A path that is no event's is that of a joint with a limit."""
    events = []
    for path in paths:
        table, _, name = path.partition(".")
        if table == "events":
            event = system.model.events[name]
            events.append(Watched(path, system.assembled.mechanism.number(event.direction), event.stop))
        else:
            events.append(Watched(path, -1.0, True, _LIMIT_SLACK))
    return events


def watch_events(system: System, driver: Driver, function: Function | None = None) -> list[str]:
    """`function` may stand in for the system's own."""
    paths, own = system.watchers
    driver.watch(own and (function or own), events := watched_events(system, paths))
    outside = [events[i].path for i in np.flatnonzero(driver.data.before < 0) if events[i].slack] if events else []
    return [f"These joints start outside their limits: {listing(outside)}."] if outside else []


def limit_reached(path: str, t: float) -> str:
    return f"The run stopped at t = {t:.6g}: {path} reached a limit, which needs one of: {able_to(Feature.CONTACT)}."
