"""What `simulate` and `Simulator` share: a System for a model, and a stepper and a driver for the settings."""

import math
import weakref
from functools import partial
from typing import NamedTuple

import numpy as np

from holonom import limits
from holonom.assembly.model import assemble_model
from holonom.codegen.kernels import compile_ahead
from holonom.codegen.structs import Function
from holonom.contact.compliant import compliance_of
from holonom.errors import InputError
from holonom.linalg.saddle_kernels import run_saddle
from holonom.methods.brief_contacts import careful_step
from holonom.methods.catalogue import able_to, check_honoured
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.event_driven import EventDriven
from holonom.methods.method import Feature, JointCoordinates
from holonom.methods.stepper import Stepper, StepSettings
from holonom.model.model import Model, require_model
from holonom.model.validation import may_touch
from holonom.names import listing
from holonom.parts.terms import Fault
from holonom.simulation.auto import beam_step, crowd_step
from holonom.simulation.driver import Driver, Watched
from holonom.simulation.driver_kernels import drive
from holonom.simulation.overlaps import compliant_contact
from holonom.simulation.sampling import sampled_control
from holonom.simulation.settings import Settings
from holonom.system.assembled import AssembledModel
from holonom.system.joint_system import make_system
from holonom.system.switched import has_switches, time_scale_of
from holonom.system.system import Form, System

_LIMIT_SLACK = 1e-9  # so that a joint may start on its limit
_GUARD_SLACK = 1e-300  # a guard has its own margin, but some slack tells it from an event


class _Compiled(NamedTuple):
    """What has been made from one revision of a model."""

    revision: object
    assembled: AssembledModel
    systems: dict[Form, System]


# A run takes its model's entry out, so that no two runs share its memory.
_idle: weakref.WeakKeyDictionary[Model, _Compiled] = weakref.WeakKeyDictionary()


def take_system(model: Model, settings: Settings) -> System:
    """The System for these settings, which gain a step if `auto` left that open. See also `give_back`."""
    known = _idle.pop(model, None)
    if known is None or known.revision != model._revision:
        _compile_ahead(model, settings)
        known = _Compiled(model._revision, assemble_model(model), {})
    check_honoured(settings.method, known.assembled)
    if model.beams and settings.dt is None and not settings.method.adaptive:
        settings.dt = beam_step(known.assembled, settings.every)
    form = _form_for(known.assembled, settings)
    if form not in known.systems:
        known.systems[form] = make_system(known.assembled, form, compliance_of(known.assembled))
    system = known.systems[form]
    system.siblings = known.systems
    if settings.coordinates == "joint" and known.assembled.called_back:
        settings.notes.append("A continuous controller that is called in Python needs Cartesian coordinates.")
    if settings.dt is None and not settings.method.adaptive:
        settings.dt = crowd_step(system, settings.every)
    settings.note_form(system.unrolled)
    return system


def _compile_ahead(model: Model, settings: Settings) -> None:
    """Numba can work on these while the model is assembled and its equations are written."""
    if model.joints:
        compile_ahead(run_saddle)
    compile_ahead(*settings.method.kernels, drive)


def _form_for(assembled: AssembledModel, settings: Settings) -> Form:
    """The form of the equations that the method works on."""
    method = settings.method
    if method.joint_coordinates is JointCoordinates.PREFERRED:
        coordinates = settings.coordinates
    elif method.joint_coordinates is JointCoordinates.ON_REQUEST and settings.coordinates == "joint":
        coordinates = "joint"
    elif settings.coordinates == "auto" and settings.style != "looped":
        coordinates = "joint" if _is_quicker_on_a_tree(assembled, settings) else "cartesian"
    else:
        coordinates = "cartesian"
    contact = method.nonsmooth or (Feature.CONTACT in method.honours and may_touch(assembled.model))
    style = settings.style
    if contact:
        style = "unrolled" if coordinates == "joint" else "looped"
    elif style == "auto" and not method.needs_only_flow:
        style = "looped"  # the method works on arrays, so unrolling would only speed up its rows
    freezes = settings.tol is not None and bool(assembled.mechanism.live_keys.switches.switches)
    steps_beams = assembled.model.beams and method.nonsmooth and not method.adaptive
    step = (settings.dt or 0.0) if steps_beams else 0.0
    return Form(coordinates, style, contact, method.stiff_springs_as_unknowns, freezes, step)


def _is_quicker_on_a_tree(assembled: AssembledModel, settings: Settings) -> bool:
    key = (settings.method, *settings.options)
    if key not in assembled.suits_a_tree:
        assembled.suits_a_tree[key] = settings.method.is_quicker_on_a_tree(assembled, settings.options)
    return assembled.suits_a_tree[key]


def give_back(model: Model, system: System) -> None:
    """Keep the system for the model's next run."""
    # A Python function may read variables that change between runs, so it is traced each time.
    if not system.has_python_functions:
        _idle[model] = _Compiled(system.model._revision, system.assembled, system.siblings)


def start_stepper(system: System, settings: Settings, may_pause: bool = False) -> Stepper:
    """The method's stepper, standing at the model's start. If it `may_pause`, it compiles some code only at need."""
    method = settings.method
    system.reset()
    if compliant := compliant_contact(system):
        compliant.start_at(system.assembled.start)
    flow = system.flow(settings.stabilize, method.splits)
    flow.least_speed = least_speed(system, settings)
    if settings.stabilize == "baumgarte":
        system.set_baumgarte(*_baumgarte_gains(system, settings))
    options = {key: value for key, value in settings.options.items() if key in method.options}
    build = partial(method.build, system, flow, options)
    stepper = build() if method.calls_python else system.kept((method, settings.stabilize, *options.items()), build)
    if not may_pause or system.extras.compliance:
        stepper.compile_rest()
    if method.reports_multipliers:
        system.exact_multipliers(0.0, system.start)
    stepper.start(0.0, system.start, step_settings(system, settings))
    if has_switches(system.assembled):
        system.switches(frozen=not stepper.dt).begin(0.0, stepper.y, settings.tol, time_scale_of(system.assembled))
    system.kept("start is finite", lambda: system.check_start(flow, stepper.y))
    if settings.reason and isinstance(stepper, EventDriven):
        stepper.crowd_step = crowd_step(system, settings.every)
    return stepper


def least_speed(system: System, settings: Settings) -> float:
    """The floor of the velocities' scale in error control, in units per second."""
    return 1e-4 * max(system.assembled.pace, 1 / (settings.until or 1.0))


def _baumgarte_gains(system: System, settings: Settings) -> tuple[float, float]:
    """α and β: by default critically damped, some times faster than the motion, and slow enough for the step."""
    rate = min(5 * max(system.assembled.pace, 10 / (settings.until or 1.0)), 0.5 / (settings.dt or 1e-300))
    alpha = settings.options.get("alpha", settings.options.get("beta", rate))
    return alpha, settings.options.get("beta", alpha)


def step_settings(system: System, settings: Settings) -> StepSettings:
    span = settings.until or 1.0
    longest = math.inf
    if system.has_live_parts:
        # Error control sees only what the stages of a step meet, and not every function can be bounded ahead.
        longest = min(span / 100, 10 * (settings.every or math.inf))
        if not settings.until:
            longest = max(longest, span / 10)
    max_step = settings.options.get("max_step", longest)
    return StepSettings(settings.dt, settings.tol, span, max_step, 1 / (system.assembled.pace or 1e-300))


def equip(driver: Driver, system: System, settings: Settings) -> list[str]:
    """Have the driver run the model's controllers, and watch its events and limits. Returns warnings."""
    control, period, callbacks = sampled_control(system, driver.stepper, settings.row_source)
    driver.callbacks += system.callbacks + callbacks
    if isinstance(driver.stepper, ContactStepper):
        driver.most_per_call = 200  # a step in contact may cost a thousand times the one before it
    if system.extras.compliance is not None and not driver.stepper.dt:
        driver.data.careful_step, driver.data.is_careful = careful_step(system, driver.stepper), 1
    if control is not None:
        if (settings.until or 0) / period > limits.STEPS:
            raise InputError(
                f"controllers: a period of {period:g} s takes over {limits.STEPS:g} samples. Make it longer."
            )
        driver.sample(control, period, restarts=not isinstance(driver.stepper, ContactStepper))
    if has_switches(system.assembled):
        driver.follow(system.switches(frozen=not driver.stepper.dt))
    return watch_events(system, driver) + settings.method.doubts(system, settings.options)


def starting_at(model: Model, pose: object, keyword: str = "start") -> Model:
    """The model, or a copy of it that starts at a `Pose`, which the user gave by this keyword."""
    require_model(model)
    if pose is None:
        return model
    if not hasattr(pose, "_start"):
        raise InputError(f"{keyword}: must be a pose, as equilibrium and inverse_kinematics return.")
    moved = model.copy()
    names, state = pose._start
    moved._start = (names, state, keyword)
    return moved


def watched_events(system: System, paths: list[str]) -> list[Watched]:
    """A path that is no event's is that of a joint with a limit, or a guard's `Fault`."""
    events = []
    for path in paths:
        table, _, name = path.partition(".")
        if table == "events":
            event = system.model.events[name]
            events.append(Watched(path, system.assembled.mechanism.number(event.direction), event.stop))
        else:
            events.append(Watched(path, -1.0, True, _GUARD_SLACK if isinstance(path, Fault) else _LIMIT_SLACK))
    return events


def watch_events(system: System, driver: Driver, function: Function | None = None) -> list[str]:
    """`function` may stand in for the system's own."""
    paths, own = system.watchers
    if not paths:
        return []
    events = watched_events(system, paths)
    driver.watch(function or own, events)
    outside = [events[i].path for i in np.flatnonzero(driver.data.before[: len(events)] < 0) if events[i].slack]
    return [f"These joints start outside their limits: {listing(outside)}."] if outside else []


def limit_reached(path: str, t: float) -> str:
    if isinstance(path, Fault):
        return f"The run stopped at t = {t:.6g}: {path}"
    return f"The run stopped at t = {t:.6g}: {path} reached a limit, which needs one of: {able_to(Feature.CONTACT)}."
