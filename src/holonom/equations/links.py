"""The links of a tree of joints, as they stand in the pose as written."""

from dataclasses import dataclass
from typing import Literal

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec


@dataclass
class Link:
    """One turn, slide or ball, and all that it carries rigidly. Vectors are in world axes, in the pose as written.

    A ball's position is the quaternion of its turn from that pose, and its speeds are its spin against its parent.
    """

    parent: int  # the index of the link that it hangs from, or that of the ground
    kind: Literal["slide", "turn", "ball"]
    axis: Vec  # a unit vector, and zero for a ball
    node: int  # the body or particle that its joint carries
    offset: Vec = alg.ZERO  # from the parent's joint to its own, m
    lead: Scalar = 0.0  # the slide for each radian of a turn, m
    joint: str | None = None  # the joint whose position is the link's coordinate, if there is one
    q: int = 0  # where its positions start in q
    v: int = 0  # where its speeds start in v

    @property
    def positions(self) -> range:
        """Its places in q."""
        return range(self.q, self.q + (4 if self.kind == "ball" else 1))

    @property
    def speeds(self) -> range:
        """Its places in v."""
        return range(self.v, self.v + (3 if self.kind == "ball" else 1))
