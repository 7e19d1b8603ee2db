"""Which coordinates, and which way to compile, are faster for a model. The counts are of arithmetic operations."""

from collections.abc import Iterator

import numpy as np

from holonom.equations.cartesian import Cartesian
from holonom.equations.link_loops import stretches_of
from holonom.equations.tree import Tree
from holonom.errors import InputError
from holonom.parts.element import Element
from holonom.system.assembled import AssembledModel

MOST_UNROLLED = 9000  # LLVM takes about 0.1 ms for each operation
_MOST_IN_JOINT_SPACE = 50_000
_MOST_IN_JOINT_SPACE_IF_ASKED = 200_000
_VERY_STIFF = 300.0  # a spring's frequency, over the pace of the motion
_STIFF = 30.0  # the same, or a damper's rate
_LOOPED_COST = 3.0  # of an operation in the sparse kernels, beside one in straight-line code


def cartesian_operations(equations: Cartesian) -> int:
    """About how many one evaluation takes: the factorisation, and the groups."""
    pattern = equations.saddle.data.pattern
    solve = int(np.diff(pattern.first) @ np.diff(pattern.row_start).astype(np.int64) ** 2)
    return solve // 2 + sum(g.count * (20 + 8 * len(g.speed_indices) + 3 * len(g.jacobian)) for g in equations.groups)


def suits_unrolling(equations: Cartesian) -> bool:
    """Whether straight-line code would be short. With a hub it isn't, since every refinement is written out in full."""
    return cartesian_operations(equations) <= MOST_UNROLLED and not equations.saddle.entries.has_hubs


def joint_operations(tree: Tree, cartesian: Cartesian) -> int:
    """About how many one evaluation takes: by articulated bodies, or with rows by a matrix and its factors."""
    n = cartesian.numbering
    scale = 0.3 if tree.mechanism.flat else 1.0
    closing = [int(size) for element, size in zip(n.elements, n.sizes, strict=True) if element.name not in tree.joints]
    rows = sum(closing) + sum("motion" in element.variant for element in n.elements)
    others = sum(60 * g.count for g in cartesian.parts if g.elements[0].table not in ("joints", "probes", "events"))
    if not rows:
        return int(scale * (400 * len(tree.links) + others))
    depths = [0] * (len(tree.links) + 1)
    for i, link in enumerate(tree.links):
        depths[i] = depths[link.parent] + len(link.speeds)
    recursions = 350 * len(tree.links) + 25 * sum(depths) + 50 * rows * max(depths) + 200 * len(closing) + others
    return int(scale * recursions + sum(depth**2 for depth in depths) + (rows + max(depths)) ** 2 * (rows + 6))


def fits_joint_space(tree: Tree, cartesian: Cartesian) -> bool:
    """For a step that gains so much there that it is worth a long wait for the compiler."""
    return joint_operations(tree, cartesian) < _MOST_IN_JOINT_SPACE_IF_ASKED


def choose_tree(cartesian: Cartesian, coordinates: str, style: str) -> Tree | None:
    """The spanning tree, if joint coordinates are asked for or are the faster."""
    if coordinates == "joint" and style == "looped":
        raise InputError(
            "options.compile: joint coordinates can be looped only for a tree of like joints, with no loop, "
            'prescribed motion or contact. Use coordinates = "cartesian".'
        )
    most = _MOST_IN_JOINT_SPACE_IF_ASKED if coordinates == "joint" else _MOST_IN_JOINT_SPACE
    if coordinates == "cartesian" or style == "looped" or (coordinates == "auto" and cartesian.velocities > most / 20):
        return None
    tree = Tree(cartesian.mechanism)
    operations, other = joint_operations(tree, cartesian), cartesian_operations(cartesian)
    if coordinates == "auto":
        other = other if suits_unrolling(cartesian) else int(other * _LOOPED_COST)
        return tree if tree.joints and tree.links and operations < min(most, other) else None
    if operations > most:
        raise InputError("coordinates: this model is too large to compile in joint coordinates. Leave coordinates out.")
    return tree


def choose_looped_tree(cartesian: Cartesian, coordinates: str, style: str) -> Tree | None:
    """The spanning tree, if it holds all the joints, and its loops are asked for or it is too large to unroll."""
    elements = cartesian.numbering.elements
    is_asked = coordinates == "joint" and style == "looped"
    if not is_asked and (coordinates == "cartesian" or style != "auto"):
        return None
    if not elements or len(cartesian.saddle.entries.loop_rows) or any("motion" in e.variant for e in elements):
        return None
    tree = Tree(cartesian.mechanism)
    if not tree.links or any(element.name not in tree.joints for element in elements):
        return None
    most = _MOST_IN_JOINT_SPACE_IF_ASKED if coordinates == "joint" else _MOST_IN_JOINT_SPACE
    operations = joint_operations(tree, cartesian)
    is_faster = coordinates == "joint" or operations < cartesian_operations(cartesian)
    return tree if (is_asked or (operations >= most and is_faster)) and stretches_of(tree) else None


def _is_spring(element: Element) -> bool:
    return element.kind is not None and element.kind.is_spring


def _lightness(assembled: AssembledModel, element: Element, turning: bool) -> float:
    """How readily its ends move: in 1/kg, or in 1/(kg m²) if it turns."""
    starts, mobility = assembled.cartesian.layout.velocity_start, assembled.cartesian.weights.mobility
    # A node's first speed is a slide, and a body's last is a turn.
    return sum(mobility[starts[n + 1] - 1 if turning else starts[n]] for n in element.nodes + element.others if n >= 0)


def _springs(assembled: AssembledModel) -> Iterator[tuple[Element, float]]:
    """Each spring, with its lightness."""
    for element in assembled.mechanism.elements:
        if _is_spring(element) and (element.data["stiffness"] or element.data.get("damping")):
            turning = element.is_joint and element.joint.turns
            yield element, _lightness(assembled, element, turning)


def very_stiff(assembled: AssembledModel) -> list[str]:
    """The springs that are so much faster than the motion that they act as constraints."""
    least = (_VERY_STIFF * (assembled.pace or 1.0)) ** 2
    return [element.path for element, lightness in _springs(assembled) if element.data["stiffness"] * lightness > least]


def fastest_spring(assembled: AssembledModel) -> float:
    """The largest frequency of a spring, or rate of a damper, in 1/s."""
    pairs = [
        (e.data["stiffness"] * lightness, e.data.get("damping", 0.0) * lightness)
        for e, lightness in _springs(assembled)
    ]
    return max((max(abs(square) ** 0.5, abs(rate)) for square, rate in pairs), default=0.0)


def has_stiff_gains(assembled: AssembledModel) -> bool:
    """Whether a spring or a damper is so fast that it would hold down an explicit step."""
    rate = _STIFF * (assembled.pace or 1.0)
    found = [(e.data["stiffness"], e.data.get("damping", 0.0), lightness) for e, lightness in _springs(assembled)]
    for element in assembled.mechanism.elements:
        for stiffness, damping, turning in element.kind.gains(element) if element.kind else ():
            found.append((stiffness, damping, _lightness(assembled, element, turning)))
    return any(stiffness * lightness > rate**2 or damping * lightness > rate for stiffness, damping, lightness in found)


def implicit_cost(assembled: AssembledModel) -> float:
    """About how many steps of DOP853 one of Radau costs. Fill makes it grow with the loops of a network."""
    cartesian = assembled.cartesian
    springs = sum(g.count for g in cartesian.parts if _is_spring(g.elements[0]) and not g.elements[0].is_joint)
    loops = springs + len(cartesian.numbering.elements)
    return 1.0 + min(cartesian.velocities / 100, 10) + max(0, loops - len(cartesian.bound)) ** 0.5
