"""The gear."""

from collections.abc import Mapping
from typing import Annotated

from holonom.errors import InputError
from holonom.parts.element import Datum, Element
from holonom.parts.keys import (
    Names,
    Number,
    Written,
)
from holonom.parts.kind import Constraint
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Row, Terms


class Gear(Constraint):
    """It couples two joints: second = `ratio` × first + `offset`. Its multiplier is the effort on the second."""

    name = "gear"

    between: Annotated[Names, "two joints"]
    ratio: Number
    offset: Number = None

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        for name in self.between:
            model.check_scalar_joint(f"{where}.between", name)
        if self.between[0] == self.between[1]:
            raise InputError(f'{where}.between: couples "{self.between[0]}" to itself. Name two different joints.')

    def place(self, element: Element, mechanism: Placing) -> None:
        element.couples = self.between
        element.variant = self.between
        element.data["ratio"] = mechanism.value(self.ratio)
        element.data["offset"] = mechanism.or_zero(self.offset)

    @classmethod
    def law(cls, c: Context) -> Terms:
        first, second = map(c.joint_columns, c.elements[0].couples)
        position, rate = (second[key] - c.data.ratio * first[key] for key in ("position", "velocity"))
        return Terms(rows=[Row(position - c.data.offset, rate, unit="")])

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["multiplier"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        if len(dice.scalar_joints) < 2:
            return None
        return {"between": dice.scalar_joints[:2], "ratio": dice.number(0.5, 2)}
