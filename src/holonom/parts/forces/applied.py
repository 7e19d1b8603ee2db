"""What a force and a torque share: they act `on` one body, and may take their reaction `against` another."""

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.names import GROUND
from holonom.parts.element import Element
from holonom.parts.stages import Checking, Placing
from holonom.parts.terms import Load, Terms, components


def check_against(where: str, on: str, against: str | None, model: Checking) -> None:
    if against is None:
        return
    model.check_name(f"{where}.against", against)
    if against == on:
        raise InputError(f'{where}.against: "{on}" would take its own reaction. Name another body, or leave it out.')


def place_against(element: Element, against: str | None, mechanism: Placing) -> None:
    """The ground takes any reaction unasked."""
    if against not in (None, GROUND):
        element.nodes += (mechanism.index[str(against)],)


def applied_terms(prefix: str, value: Vec, velocity: Vec) -> Terms:
    """`value` is in world axes, and `velocity` is that along it, relative to the body that takes the reaction."""
    loads = [Load(speed, drive=push) for speed, push in zip(velocity, value, strict=True)]
    return Terms(loads=loads, columns=components(prefix, value) | {"power": alg.dot(value, velocity)})
