"""Joints that have one position, and the drives, springs and stops along it."""

from typing import Annotated, ClassVar

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.parts.element import Element, StopSetting
from holonom.parts.joints.geometry import JointGeometry
from holonom.parts.joints.kind import AxialJoint
from holonom.parts.keys import (
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_SPEED,
    Interval,
    Live,
    NotNegative,
    Number,
    OfTime,
    Resistance,
    Share,
    Unit,
    Written,
)
from holonom.parts.stages import Context, Dice, Placing
from holonom.parts.terms import Load, Row, Stop, Terms


class ScalarJoint(AxialJoint):
    """Its position is the turn about its axis if it `turns`, and otherwise the slide along it."""

    freedom_count: ClassVar[int] = 1
    has_position: ClassVar[bool] = True
    is_spring: ClassVar[bool] = True
    joint_geometry: ClassVar[type[JointGeometry]] = JointGeometry

    position: Annotated[Number, JOINT_POSITION] = None
    velocity: Annotated[Number, JOINT_SPEED] = None
    limits: Annotated[Interval, JOINT_POSITION] = None
    restitution: Share = None
    friction: Annotated[NotNegative, JOINT_EFFORT] = None
    armature: Annotated[NotNegative, Unit("kg", "kg m^2")] = None
    stiffness: Annotated[Resistance, Unit("N/m", "N m/rad")] = None
    rest_position: Annotated[Number, JOINT_POSITION] = None
    damping: Annotated[Resistance, Unit("N s/m", "N m s/rad")] = None
    effort: Annotated[Live, JOINT_EFFORT] = None
    motion: Annotated[OfTime, JOINT_POSITION] = None

    @classmethod
    def coordinate(cls, g: JointGeometry) -> tuple[Scalar, Scalar]:
        """Its position, which is zero in the pose as written, and its velocity."""
        return g.turn() if cls.turns else g.slide()

    def needs_contact(self) -> list[str]:
        return [] if self.friction in (None, 0.0) else [".friction"]

    def check_keys(self, where: str, dimensions: int) -> None:
        super().check_keys(where, dimensions)
        for other in ("effort", "position", "velocity"):
            self.at_most_one(where, "motion", other)

    def place(self, element: Element, mechanism: Placing) -> None:
        super().place(element, mechanism)
        element.variant += tuple(key for key in ("stiffness", "armature", "friction") if getattr(self, key))
        element.variant += tuple(key for key in ("motion", "limits") if getattr(self, key) is not None)
        for key in ("stiffness", "rest_position", "damping", "armature"):
            element.data[key] = mechanism.or_zero(getattr(self, key))
        element.data["limits"] = (0.0, 0.0) if self.limits is None else mechanism.value(self.limits)
        mechanism.set_live(element, "effort", self.effort)
        mechanism.set_live(element, "motion", self.motion)

        restitution = mechanism.or_zero(self.restitution)
        if self.limits is not None:
            low, high = element.data["limits"]
            element.stop_settings += (StopSetting("low", "position", 1.0, low, restitution),)
            element.stop_settings += (StopSetting("high", "position", -1.0, high, restitution),)
        if self.friction:
            bound = mechanism.value(self.friction)
            element.stop_settings += (StopSetting("friction", restitution=restitution, bound=bound),)

    @classmethod
    def law(cls, c: Context) -> Terms:
        if (coordinate := c.tree_coordinate()) is not None:
            terms = Terms()
        else:
            g = cls.joint_geometry(c)
            terms = Terms(rows=cls.rows(g), point=g.point)
            coordinate = cls.coordinate(g)
            if "bearing" in c.variant or cls.has_running_position:
                terms.axis = g.axis
        position, velocity = coordinate
        terms.columns |= {"position": position, "velocity": velocity}
        _add_loads(c, terms, position, velocity)
        _add_stops(c, terms, position, velocity)

        # A prescribed motion, or a position that the assembly holds, is the joint's last row.
        unit = "rad" if cls.turns else "m"
        if "motion" in c.variant:
            motion = c.live("motion")
            terms.rows.append(Row(position - motion, velocity - c.rate([motion])[0], unit))
        elif "held" in c.variant:
            terms.rows.append(Row(position, velocity, unit))
        return terms

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        return ["position", "velocity", "acceleration", "effort", *super().columns(dimensions)]

    @classmethod
    def example_keys(cls, dice: Dice) -> dict[str, Written]:
        armature = max(dice.number(-0.05, 0.05), 0.0)
        drive = {"stiffness": 2, "damping": 0.1, "effort": "sin(3 * t)", "armature": armature}
        return super().example_keys(dice) | drive | {"velocity": dice.number(-1, 1)}


def _add_loads(c: Context, terms: Terms, position: Scalar, velocity: Scalar) -> None:
    data = c.data
    stretch = position - data.rest_position
    effort = alg.plus(c.live("effort"), c.control())
    inertial = 0.0
    if "armature" in c.variant:
        terms.inertias.append((data.armature * velocity, velocity))
        inertial = -data.armature * c.rate([velocity])[0]
    elastic = -data.stiffness * stretch
    terms.loads.append(Load(velocity, elastic, -data.damping * velocity, effort, inertial, c.spring_force()))
    terms.potential = data.stiffness * stretch**2 / 2


def _add_stops(c: Context, terms: Terms, position: Scalar, velocity: Scalar) -> None:
    """A method with no contact only watches the gaps of the limits."""
    stops = {
        "low": Stop(position - c.data.limits[0], (velocity, 0.0, 0.0)),
        "high": Stop(c.data.limits[1] - position, (-velocity, 0.0, 0.0)),
        "friction": Stop(0.0, (0.0, velocity, 0.0)),
    }
    forces = c.add_stops(terms, [stops[setting.name] for setting in c.elements[0].stop_settings])
    if not forces and "limits" in c.variant:
        terms.gaps += [stops["low"].gap, stops["high"].gap]
