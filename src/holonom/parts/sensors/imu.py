"""An accelerometer and a gyroscope."""

from collections.abc import Mapping
from typing import Annotated

from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.keys import Angle, Name, Rpy, Vector, Written
from holonom.parts.kind import Sensor
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Rates, Terms, components


class Imu(Sensor):
    """It reads the acceleration of its point less gravity, and the angular velocity, in its own axes."""

    name = "imu"

    on: Name
    point: Annotated[Vector, "local"] = None
    rpy: Annotated[Rpy, "of its axes; local"] = None
    angle: Annotated[Angle, "the same in 2D"] = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        model.check_on(where, self.on, self.point, turns=True)

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.place_on(element, self.on, self.point)
        angles = (0.0, 0.0, mechanism.or_zero(self.angle)) if self.rpy is None else mechanism.value(self.rpy)
        element.data["axes"] = tuple(map(alg.tidy, alg.rotation_of(alg.from_rpy(angles))))
        element.data["gravity"] = mechanism.gravity

    @classmethod
    def law(cls, c: Context) -> Terms:
        (frame,) = c.frames
        R_WS = alg.product(frame.rotation, c.data.axes)

        def felt(rates: Rates) -> dict[str, Datum]:
            acceleration = rates(frame.point_velocity(c.data.arm))
            return components("a", alg.unapply(R_WS, alg.sub(acceleration, c.data.gravity)))

        return Terms(columns=components("w", alg.unapply(c.data.axes, frame.local_spin)), accelerated=felt)

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["ax", "ay", "wz"] if dimensions == 2 else ["ax", "ay", "az", "wx", "wy", "wz"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"on": dice.body, "point": dice.vector()}
