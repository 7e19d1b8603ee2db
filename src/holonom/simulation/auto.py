"""How `auto` picks a method."""

import math
from collections.abc import Iterable
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from holonom.methods.catalogue import find_method
from holonom.methods.method import Method, Options
from holonom.model.model import Model
from holonom.model.validation import contact_needs, may_touch
from holonom.simulation.stiffness import spectral_radius
from holonom.system.assembled import AssembledModel
from holonom.system.choice import fastest_spring
from holonom.system.system import System

_LONGEST_BEAM_STEP = 1e-3  # in s
BEAM_TOL = 1e-6  # a mesh is seldom nearer than this, and a tighter one would follow its every ripple


class Choice(NamedTuple):
    method: Method
    reason: str = ""  # why `auto` picked it; empty if the user did
    options: Options = MappingProxyType({})  # those that the user's own are laid over
    if_stiff: Method | None = None  # the method under which the run begins again if the model proves stiff
    tol: float | None = None  # in place of the usual default


def choose_method(model: Model, dt: float | None, with_limits: bool, options: Iterable[str]) -> Choice:
    """Without `with_limits`, a joint's limits alone don't call for a contact method. `options` are the user's."""
    needs_contact = may_touch(model) if with_limits else contact_needs(model)
    if model.beams and not needs_contact:
        return Choice(find_method("radau" if dt is None else "generalized-alpha"), "beams are stiff", tol=BEAM_TOL)
    if not needs_contact:
        if dt is not None:
            return Choice(find_method("rk4"), "the step is fixed")
        return Choice(find_method("dop853"), "the model is smooth", if_stiff=find_method("radau"))
    time_stepping = find_method("moreau-jean")
    if dt is not None:
        return Choice(time_stepping, "contact, at a fixed step", {"anticipate": 1})
    if model.beams:
        return Choice(time_stepping, "contact, with beams that are stiff", {"anticipate": 1})
    if any(option.lower() in time_stepping.options for option in options):
        return Choice(time_stepping, "contact, with an option of time-stepping", {"anticipate": 1})
    return Choice(find_method("event-driven"), "the model has contact")


def crowd_step(system: System, every: float | None) -> float:
    """The step of time-stepping where no `dt` is given. It divides the time between rows."""
    return _dividing(every, system.kept("contact step", partial(_longest_step, system)))


def beam_step(assembled: AssembledModel, every: float | None) -> float:
    """The same for a model with beams, whose stiffness sets no limit. Springs still do."""
    fastest = max(100 * assembled.pace, 2 * fastest_spring(assembled))
    return _dividing(every, 1 / max(fastest, 1 / _LONGEST_BEAM_STEP))


def _dividing(every: float | None, longest: float) -> float:
    return every / math.ceil(every / longest) if every else float(f"{longest:.1g}")


def _longest_step(system: System) -> float:
    """A free part falls under a thousandth of its size in it. Limbs need a shorter one, and so may springs."""
    flow = system.flow("none")
    unit = np.concatenate([system.equations.unit, list(system.assembled.state_sizes.values())])
    fastest = spectral_radius(flow.rate, 0.0, system.start, 1e6 / unit)
    return min((0.012 if system.equations.rows else 0.036) / (system.assembled.pace or 36.0), 0.5 / (fastest + 1e-100))
