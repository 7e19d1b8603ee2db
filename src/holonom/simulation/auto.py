"""How `auto` picks a method."""

from types import MappingProxyType
from typing import NamedTuple

from holonom.methods.catalogue import find_method
from holonom.methods.method import Method, Options
from holonom.model.model import Model
from holonom.model.validation import contact_needs, may_touch

_FEW_SHAPES = 8


class Choice(NamedTuple):
    method: Method
    reason: str = ""  # why `auto` picked it; empty if the user did
    options: Options = MappingProxyType({})  # those that the user's own are laid over
    if_stiff: Method | None = None  # the method under which the run begins again if the model proves stiff


def choose_method(model: Model, dt: float | None, with_limits: bool) -> Choice:
    """Without `with_limits`, a joint's limits alone don't call for a contact method."""
    needs_contact = may_touch(model) if with_limits else contact_needs(model)
    if not needs_contact:
        if dt is not None:
            return Choice(find_method("rk4"), "the step is fixed")
        return Choice(find_method("dop853"), "the model is smooth", if_stiff=find_method("radau"))
    if dt is None and _colliding_shapes(model) <= _FEW_SHAPES:
        return Choice(find_method("event-driven"), "there are few contacts")
    reason = "contact, with many shapes" if dt is None else "contact, at a fixed step"
    return Choice(find_method("moreau-jean"), reason, {"anticipate": 1})


def _colliding_shapes(model: Model) -> int:
    if model.contact is None and not model.planes:
        return 0
    of_bodies = sum(len(body.colliding_shapes()) for body in model.bodies.values())
    return of_bodies + sum(1 for particle in model.particles.values() if particle.collide)
