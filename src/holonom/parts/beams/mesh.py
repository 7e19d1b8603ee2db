"""A beam as nodes, which are bodies, and the elements between them.

The mass is lumped at the nodes, so each is a body of its own, which joints and contact take like any other.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose
from holonom.parts.beams import path, strain
from holonom.parts.beams.beam import BeamKeys
from holonom.parts.beams.element import RECTANGULAR, ROUND, BeamElement
from holonom.parts.element import Datum, Element, Node
from holonom.parts.keys import Evaluate


class Rod(NamedTuple):
    """What a unit of its length is like."""

    axial: Scalar
    shear: Vec  # along y and z
    torsion: Scalar
    bending: Vec  # about y and z
    mass: Scalar
    inertia: Vec  # about x, y and z
    unit_stress: Datum = ()

    def shares(self, span: Scalar) -> Vec:
        """μ along y and z: how much of an element's sideways move is bending, and not shear."""
        pairs = zip(self.shear, reversed(self.bending), strict=True)
        return tuple(1 / (1 + 12 * bending / (shear * span**2)) for shear, bending in pairs)


class Mesh:
    """`names` are those of the nodes, which have the indices from `first` on. An element has its first node's name.

    A curved beam with twice as many elements as its points give has a node in the middle of each.
    """

    def __init__(
        self, name: str, beam: BeamKeys, names: Sequence[str], first: int, flat: bool, value: Evaluate, number: Evaluate
    ) -> None:
        self.name, self.beam, self.flat = name, beam, flat
        self.indices = range(first, first + len(names))
        self.rod = _rod_of(beam, flat, value, number)
        self._lag = 0.0 if beam.damping is None else value(beam.damping)
        poses = _poses_of(beam, flat, value, number)
        count = len(names) - 1
        if beam.points is None:
            start, step = poses[0], alg.scale(1 / count, alg.sub(poses[1].point, poses[0].point))
            inner = [start._replace(point=alg.add(start.point, alg.scale(float(i), step))) for i in range(count)]
            poses = [*inner, start._replace(point=poses[1].point)]
            shapes = [self._shape(alg.ZERO, (alg.norm(step), 0.0, 0.0))] * count
        else:
            poses = poses if len(poses) == len(names) else self.halved(poses)
            shapes = [self._shape(*strain.relative(a, b, flat)) for a, b in itertools.pairwise(poses)]
        self.spans = [shape["span"] for shape in shapes]
        self.nodes = self._nodes(names, poses)
        self.elements = [self._element(i, shape) for i, shape in enumerate(shapes)]

    def halved(self, poses: Sequence[Pose]) -> list[Pose]:
        """With the section in the middle of each two."""
        found = [poses[0]]
        for a, b in itertools.pairwise(poses):
            found += [strain.midway(a, b, self.rod.shares(alg.norm(alg.sub(b.point, a.point))), self.flat), b]
        return found

    def _shape(self, turn: Vec, chord: Vec) -> dict[str, Datum]:
        """The data of an element that has this shape as written."""
        rod, span = self.rod, alg.norm(strain.unrolled(turn, chord))
        shares = rod.shares(span)
        # Shear and the S-bend act in series.
        across = (12 * bending * share / span**2 for bending, share in zip(reversed(rod.bending), shares, strict=True))
        stiffnesses = tuple(x / span for x in (rod.axial, *across, rod.torsion, *rod.bending))
        data = {"span": span, "shares": shares, "rest": strain.measures(turn, chord, shares, span)}
        return data | {"stiffnesses": stiffnesses, "lag": self._lag, "unit_stress": rod.unit_stress}

    def _nodes(self, names: Sequence[str], poses: Sequence[Pose]) -> list[Node]:
        nodes, rotation, last = [], alg.IDENTITY, None
        for name, pose, (length, offset) in zip(names, poses, _lumps(self.spans), strict=True):
            if pose.quaternion is not last:
                last, rotation = pose.quaternion, tuple(map(alg.tidy, alg.rotation_of(pose.quaternion)))
            center = alg.ZERO if alg.is_zero(offset) else (offset, 0.0, 0.0)
            mass, inertia = self.rod.mass * length, alg.diagonal(alg.scale(length, self.rod.inertia))
            placement = (pose.point, pose.quaternion, rotation, pose.angle)
            nodes.append(Node(name, "body", mass, center, inertia, *placement, beam=self.name))
        return nodes

    def _element(self, i: int, shape: dict[str, Datum]) -> Element:
        first, second = self.nodes[i : i + 2]
        section = self.beam.section
        variant = () if section is None else (ROUND if section.is_round else RECTANGULAR,)
        data = shape | {"arms": (first.arm(alg.ZERO), second.arm(alg.ZERO))}
        return Element(first.name, "forces", "force", tuple(self.indices[i : i + 2]), data, variant, kind=BeamElement)


def _lumps(spans: Sequence[Scalar]) -> list[tuple[Scalar, Scalar]]:
    """The length of beam whose mass each node has, and how far ahead of the node the centre of that mass lies.

    The trapezoidal rule alone would give the kinetic energy to the second order. Euler and Maclaurin's correction is a
    first moment h² / 12 from each element towards its own middle, which cancels where the spacing is even. At an end
    the mass is off its node, which adds a second moment, and taking h / 48 from the next node makes up for that. The
    rule is then of the fourth order.
    """
    sides = list(zip((0.0, *spans), (*spans, 0.0), strict=True))
    lengths = [(behind + ahead) / 2 for behind, ahead in sides]
    moments = [0.0 if behind is ahead else (ahead**2 - behind**2) / 12 for behind, ahead in sides]
    for end, inner, sign in ((0, 1, 1), (-1, -2, -1)) if len(spans) > 1 else ():
        lengths[end] += spans[end] / 48
        lengths[inner] -= spans[end] / 48
        moments[end] += sign * spans[end] ** 2 / 48
    return [(length, alg.times(moment, 1 / length)) for length, moment in zip(lengths, moments, strict=True)]


def _poses_of(beam: BeamKeys, flat: bool, value: Evaluate, number: Evaluate) -> list[Pose]:
    """At the points that it is written through."""
    points = beam.corners(value)
    if flat:
        return path.plane_poses(points)
    up, near_up = (None if beam.up is None else read(beam.up) for read in (value, number))
    return path.space_poses(points, up, path.tangents_of(beam.corners(number)[:3])[0], near_up)


def _rod_of(beam: BeamKeys, flat: bool, value: Evaluate, number: Evaluate) -> Rod:
    if beam.section is None:
        shear, bending = (x if isinstance(x, tuple) else (x, x) for x in (value(beam.shear), value(beam.bending)))
        inertia = (0.0, 0.0, value(beam.inertia_per_length)) if flat else value(beam.inertia_per_length)
        torsion = 0.0 if flat else value(beam.torsion)
        return Rod(value(beam.axial), shear, torsion, bending, value(beam.mass_per_length), inertia)
    young, poisson, density = value(beam.young), value(beam.poisson), value(beam.density)
    section = beam.section.constants(poisson, value, number)
    rigidity, moments = young / (2 * (1 + poisson)), (section.about_y, section.about_z)
    inertia = (0.0, 0.0, section.about_z) if flat else (section.about_y + section.about_z, *moments)
    return Rod(
        young * section.area,
        (rigidity * section.shear_factor * section.area,) * 2,
        rigidity * section.torsion,
        alg.scale(young, moments),
        density * section.area,
        alg.scale(density, inertia),
        section.stress,
    )
