"""The user's own constraint."""

from holonom.errors import InputError
from holonom.parts.element import Element
from holonom.parts.keys import (
    Live,
    Written,
)
from holonom.parts.kind import Constraint
from holonom.parts.stages import Context, Dice, Placing
from holonom.parts.terms import Row, Terms


class Equation(Constraint):
    """It is held at zero. Of positions and `t` it is holonomic, and linear in velocities it is non-holonomic.
    Its force is its multiplier times its gradient.
    """

    name = "equation"

    equation: Live

    def place(self, element: Element, mechanism: Placing) -> None:
        mechanism.set_live(element, "equation", self.equation)

    @classmethod
    def law(cls, c: Context) -> Terms:
        import casadi as ca

        from holonom.codegen.program import column

        residual = c.live("equation")
        speeds = column(c.speeds)
        if not c.speeds or not ca.depends_on(column([residual, *c.rate([residual])]), speeds):
            raise InputError(f"{c.path}.equation: no position or velocity changes it. Use columns such as bob.x in it.")
        if not ca.depends_on(residual, speeds):
            return Terms(rows=[Row(residual, unit="")])
        slopes = ca.jacobian(residual, speeds)
        if ca.depends_on(slopes, speeds) or slopes.is_zero():
            raise InputError(
                f"{c.path}.equation: is not linear in the velocities, so it doesn't say which force holds it. "
                "Rewrite it as linear in them, or hold it with a force."
            )
        return Terms(rows=[Row(rate=residual, unit="")])

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["multiplier"]

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        return {"equation": f"{dice.body}.vx - {dice.number(0.2, 1)} * {dice.body}.vy"}
