"""The kinds of part, a file to each. The names here are those that a kind of one's own is written with."""

from holonom.parts import picture
from holonom.parts.joints.kind import AxialJoint, Freedom, Joint
from holonom.parts.joints.scalar import ScalarJoint
from holonom.parts.kind import Constraint, Force
from holonom.parts.registry import register
from holonom.parts.shapes.convex import ConvexShape
from holonom.parts.shapes.kind import MassProperties, Shape
from holonom.parts.terms import Load, Row, Terms

__all__ = [
    "AxialJoint",
    "Constraint",
    "ConvexShape",
    "Force",
    "Freedom",
    "Joint",
    "Load",
    "MassProperties",
    "Row",
    "ScalarJoint",
    "Shape",
    "Terms",
    "picture",
    "register",
]
