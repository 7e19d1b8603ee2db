"""Joints whose dry friction may follow the load across their axis."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import PlainValidator

from holonom.errors import InputError
from holonom.parts.element import Datum, Element, StopSetting
from holonom.parts.joints.scalar import ScalarJoint
from holonom.parts.keys import LENGTH, PLAIN, Amount, Positive
from holonom.parts.record import Part, nested_record
from holonom.parts.stages import Checking, Placing


class Bearing(Part):
    friction: Annotated[Amount, PLAIN, "Coulomb's coefficient"]
    radius: Annotated[Positive, LENGTH, "of the pin, for a joint that turns"] = None


_TO_BEARING = PlainValidator(lambda value: nested_record(Bearing, "", value))


class BearingJoint(ScalarJoint):
    """The friction is μ r times the radial load if it turns, and otherwise μ times the side load."""

    bearing: Annotated[Bearing | None, _TO_BEARING, "friction that follows the load"] = None

    def needs_contact(self) -> list[str]:
        return super().needs_contact() + ([".bearing"] if self._is_rough else [])

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        if self.bearing is None:
            return
        model.checked_values(f"{where}.bearing", self.bearing)
        if self.turns and self.bearing.radius is None:
            raise InputError(f"{where}.bearing: radius is missing. Add that of the pin, on which the friction acts.")
        if not self.turns and self.bearing.radius is not None:
            raise InputError(f"{where}.bearing.radius: a joint that slides has none. Remove it.")

    def place(self, element: Element, mechanism: Placing) -> None:
        super().place(element, mechanism)
        if self.bearing is None or not self._is_rough:
            return
        lever = mechanism.value(self.bearing.radius) if self.turns else 1.0
        per_load = mechanism.value(self.bearing.friction) * lever
        friction = StopSetting("friction", bound=mechanism.or_zero(self.friction), bound_per_load=per_load)
        element.stop_settings = (*(setting for setting in element.stop_settings if setting.column), friction)
        element.variant += ("bearing",)

    @property
    def _is_rough(self) -> bool:
        return self.bearing is not None and self.bearing.friction != 0
