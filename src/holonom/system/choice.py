"""Which coordinates, and which way to compile, are faster for a model. The counts are of arithmetic operations."""

import numpy as np

from holonom.equations.cartesian import Cartesian
from holonom.equations.tree import Tree
from holonom.errors import InputError
from holonom.system.assembled import AssembledModel

MOST_UNROLLED = 9000  # LLVM takes about 0.1 ms for each operation
_MOST_IN_JOINT_SPACE = 50_000
_MOST_IN_JOINT_SPACE_IF_ASKED = 200_000
_VERY_STIFF = 300.0  # a spring's frequency, over the pace of the motion
_LOOPED_COST = 3.0  # of an operation in the sparse kernels, beside one in straight-line code


def cartesian_operations(equations: Cartesian) -> int:
    pattern = equations.saddle.data.pattern
    solve = int(np.diff(pattern.first) @ np.diff(pattern.row_start).astype(np.int64) ** 2)
    return solve // 2 + sum(g.count * (20 + 8 * len(g.speed_indices) + 3 * len(g.jacobian)) for g in equations.groups)


def joint_operations(tree: Tree, cartesian: Cartesian) -> int:
    n, scale = cartesian.numbering, 0.3 if tree.mechanism.flat else 1.0
    closing = [int(size) for link, size in zip(n.links, n.sizes, strict=True) if link.name not in tree.joints]
    rows = sum(closing) + sum("motion" in link.variant for link in n.links)
    others = sum(60 * g.count for g in cartesian.parts if g.law not in ("joint", "probe", "event"))
    if not rows:
        return int(scale * (400 * len(tree.links) + others))
    depths = [0] * (len(tree.links) + 1)
    for i, link in enumerate(tree.links):
        depths[i] = depths[link.parent] + len(link.speeds)
    recursions = 350 * len(tree.links) + 25 * sum(depths) + 50 * rows * max(depths) + 200 * len(closing) + others
    return int(scale * recursions + sum(depth**2 for depth in depths) + (rows + max(depths)) ** 2 * (rows + 6))


def choose_tree(cartesian: Cartesian, coordinates: str, style: str) -> Tree | None:
    """The spanning tree, if joint coordinates are asked for or are the faster."""
    if coordinates == "joint" and style == "looped":
        raise InputError('options.compile: joint coordinates are always unrolled. Use coordinates = "cartesian".')
    most = _MOST_IN_JOINT_SPACE_IF_ASKED if coordinates == "joint" else _MOST_IN_JOINT_SPACE
    if coordinates == "cartesian" or style == "looped" or (coordinates == "auto" and cartesian.velocities > most / 20):
        return None
    tree = Tree(cartesian.mechanism)
    operations, other = joint_operations(tree, cartesian), cartesian_operations(cartesian)
    if coordinates == "auto":
        other = int(other * _LOOPED_COST) if other > MOST_UNROLLED else other
        return tree if tree.joints and tree.links and operations < min(most, other) else None
    if operations > most:
        raise InputError("coordinates: this model is too large to compile in joint coordinates. Leave coordinates out.")
    return tree


def very_stiff(assembled: AssembledModel) -> list[str]:
    """The springs that are so much faster than the motion that they act as constraints."""
    cartesian, found = assembled.cartesian, []
    starts, mobility = cartesian.layout.velocity_start, cartesian.weights.mobility
    for element in assembled.mechanism.elements:
        if stiffness := element.data.get("stiffness"):
            turning = element.law == "joint" and element.variant[0] != "prismatic"
            lightness = sum(mobility[starts[n + 1] - 1 if turning else starts[n]] for n in element.nodes if n >= 0)
            found += [element.path] if stiffness * lightness > (_VERY_STIFF * (assembled.pace or 1.0)) ** 2 else []
    return found


def implicit_cost(assembled: AssembledModel) -> float:
    """About how many steps of DOP853 one of Radau costs. Fill makes it grow with the loops of a network."""
    cartesian = assembled.cartesian
    loops = sum(group.count for group in cartesian.parts if group.law == "spring") + len(cartesian.numbering.links)
    return 1.0 + min(cartesian.velocities / 100, 10) + max(0, loops - len(cartesian.bound)) ** 0.5
