"""The universal joint."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.parts.element import Datum, Element
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import Freedom, Joint
from holonom.parts.keys import (
    Directions,
    Written,
)
from holonom.parts.picture import Piece, Pin
from holonom.parts.stages import Checking, Dice, Placing
from holonom.parts.terms import Row


class Universal(Joint):
    """It turns about two crossed axes."""

    name = "universal"
    freedom_count = 2

    axes: Annotated[Directions, "one on the first body and one on the second; world, as written"] = None

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        return {"axes"}

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        super().check(where, values, model)
        cosine = abs(alg.dot(*map(alg.unit, values["axes"])))
        if cosine > 1 - 1e-10:
            raise InputError(f"{where}.axes: are parallel. Give the two crossed axes of the joint.")
        if cosine > 1e-3:
            model.warnings.append(f"{where}.axes: are not at right angles. The joint keeps the angle as written.")

    def place(self, element: Element, mechanism: Placing) -> None:
        self.place_ends(element, mechanism)
        element.axes = tuple(alg.unit(axis) for axis in mechanism.value(self.axes))
        sides = zip(element.nodes, element.axes, strict=True)
        element.data["axes"] = tuple(mechanism.nodes[node].direction(axis) for node, axis in sides)
        element.data["cosine"] = alg.dot(*element.axes)

    @classmethod
    def rows(cls, g: JointGeometry) -> list[Row]:
        crossing = alg.dot(g.first.turned(g.data.axes[0]), g.second.turned(g.data.axes[1]))
        return [*g.same_point(), Row(crossing - g.data.cosine, unit="rad")]

    @classmethod
    def freedoms(cls, element: Element, flat: bool) -> list[Freedom]:
        return [Freedom("turn", axis) for axis in element.axes]

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return [Pin(end, axis, radius=0.9, length=6) for end, axis in enumerate(element.data["axes"])]

    @classmethod
    def example_keys(cls, dice: Dice) -> dict[str, Written]:
        first = dice.vector()
        return super().example_keys(dice) | {"axes": [first, alg.cross(tuple(first), tuple(dice.vector()))]}
