"""Cylinders and the shapes that give a support function, laid out as pieces and flat faces for the kernels."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen import graphs
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Block, Place, Store, column, entries, evaluate
from holonom.codegen.symbols import Scalar
from holonom.collision.convex_records import (
    MOST_CORNERS,
    MOST_TOUCHES,
    MOST_TRIANGLES,
    MOST_VERTICES,
    OVAL,
    POINT,
    SOLID,
    VERTEX_SIZE,
    Convex,
    Facet,
    Supports,
    Touches,
)
from holonom.collision.hulls import Polytope, outline, ways_around
from holonom.errors import InputError
from holonom.linalg.algebra import Vec
from holonom.linalg.pattern import offsets
from holonom.parts.shapes.convex import spread_directions

_AXES = np.concatenate([np.eye(3), -np.eye(3)])
_DIRECTIONS = 400  # in which a support function is sampled. No other is more than 0.15 rad from one of them
_ROUNDING = 1e-9  # of a shape's size
_NO_EDGES = np.zeros((0, 4), int)


class Formula(NamedTuple):
    """A support function with its numbers taken out, so that shapes of one kind share their code."""

    function: ca.Function  # from a direction and the numbers to the pieces' points
    numbers: list[float]

    def tips(self, directions: np.ndarray) -> np.ndarray:
        """(directions, pieces, 3)."""
        arguments = np.column_stack([directions, np.tile(self.numbers, (len(directions), 1))])
        return evaluate(self.function, arguments).reshape(len(directions), -1, 3)

    def about(self, origin: np.ndarray) -> "Formula":
        """The same shape, measured from another point."""
        arguments, shift = ca.SX.sym("arguments", self.function.nnz_in(0)), ca.SX.sym("origin", 3)
        tips = self.function(arguments) - ca.repmat(shift, self.function.nnz_out(0) // 3)
        return Formula(ca.Function("support", [ca.vertcat(arguments, shift)], [tips]), [*self.numbers, *origin])


class Pieces(NamedTuple):
    kinds: list[int]
    axes: np.ndarray  # (pieces, 3) an oval's normal, or else zeros
    formula: Formula | None = None


class Sampled(NamedTuple):
    """A shape about its middle, which lies within it."""

    pieces: Pieces
    faces: Polytope
    middle: np.ndarray  # from the origin that the support function has
    half_edges: tuple[float, ...]  # of a box that holds it
    reach: float
    thickness: float  # half its least width


CYLINDER_PIECES = Pieces([OVAL, OVAL], np.array([[0.0, 0.0, 1.0]] * 2))


def cylinder_faces(radius: float, half: float) -> Polytope:
    normals = np.array([[0.0, 0.0, -1.0], [0.0, 0.0, 1.0]])
    corners = np.concatenate([radius * ways_around(normal) + half * normal for normal in normals])
    rings = np.arange(len(corners)).reshape(2, -1).tolist()
    return Polytope(corners, rings, np.column_stack([normals, [half, half]]), _NO_EDGES)


def sample(formula: Formula) -> Sampled:
    """Raises InputError, with the cause, if this is no support function of a solid."""
    directions = np.concatenate([_AXES, spread_directions(_DIRECTIONS)])
    tips = formula.tips(directions)
    _check(directions, tips)
    middle = tips.mean(axis=(0, 1))
    formula, tips = formula.about(middle), tips - middle
    heights = np.einsum("dpx,dx->dp", tips, directions).max(axis=1)
    size = heights.max()
    ranks, axes = zip(*(_span(own, size) for own in tips.transpose(1, 0, 2)), strict=True)
    if 1 in ranks:
        raise InputError(f"piece {ranks.index(1) + 1} of support is a segment. Give its two ends as two pieces.")
    if _span(tips.reshape(-1, 3), size)[0] < 3:
        raise InputError("support gives a shape that is flat. Give it a thickness.")
    pieces = Pieces([{0: POINT, 2: OVAL, 3: SOLID}[rank] for rank in ranks], np.array(axes), formula)
    half_edges = tuple(heights[:6].reshape(2, 3).max(axis=0).tolist())
    reach = min(size / np.cos(0.15), float(np.linalg.norm(half_edges)))
    return Sampled(pieces, _faces(pieces, formula, tips, size), middle, half_edges, reach, heights.min())


def traced(support: Callable[[Vec], Sequence[Vec]]) -> Formula:
    """Raises InputError if it can't be called on symbols."""
    direction = [ca.SX.sym(axis) for axis in "xyz"]
    try:
        points = [(x, y, z) for x, y, z in support(tuple(direction))]
        function = ca.Function("support", [column(direction)], [column(list(itertools.chain(*points)))])
    except (RuntimeError, TypeError, ValueError):
        raise InputError(
            "support must return a list of points of three coordinates, one for each piece. It is handed symbols, so "
            "it can't branch on them with if, min or max."
        ) from None
    symbols, numbers = list[Scalar](direction), list[float]()

    def take_out(number: float) -> Scalar:
        numbers.append(number)
        symbols.append(ca.SX.sym("number"))
        return symbols[-1]

    results = graphs.walk(function, list[Scalar](direction), take_out, graphs.apply)
    return Formula(ca.Function("support", [column(symbols)], [column(results)]), numbers)


def _check(directions: np.ndarray, tips: np.ndarray) -> None:
    if not tips.size or not np.isfinite(tips).all():
        raise InputError(
            "support must give finite points in every direction, the axes too. It is handed symbols, so use CasADi's "
            "functions and not those of math, and on_circle for a circle."
        )
    for piece, own in enumerate(tips.transpose(1, 0, 2), 1):
        heights = directions @ own.T
        if (heights.max(axis=1) > heights.diagonal() + _ROUNDING * np.abs(tips).max()).any():
            raise InputError(f"piece {piece} of support is not always its own farthest point along the direction.")


def _span(points: np.ndarray, size: float) -> tuple[int, np.ndarray]:
    """How many dimensions they fill, and their normal if that is two."""
    _, widths, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    rank = int((widths > _ROUNDING * size).sum())
    return rank, axes[2] if rank == 2 else np.zeros(3)


def _faces(pieces: Pieces, formula: Formula, tips: np.ndarray, size: float) -> Polytope:
    """A face is an oval, or a plane that lies on three pieces."""
    normals = [sign * axis for axis in pieces.axes if axis.any() for sign in (-1.0, 1.0)]
    corners, rings, planes = [np.zeros((0, 3))], [], list[np.ndarray]()
    for normal in [*normals, *_planes_on_three(formula, tips)]:
        if any(np.linalg.norm(normal - plane[:3]) < 1e-7 for plane in planes):
            continue
        points = formula.tips(normal[None])[0]
        height = (points @ normal).max()
        on_face = []
        for piece in np.flatnonzero(points @ normal > height - _ROUNDING * size):
            is_within = abs(pieces.axes[piece] @ normal) > 1 - 1e-14
            on_face += list(formula.tips(ways_around(normal))[:, piece]) if is_within else [points[piece]]
        if len(on_face) > 2 and _span(np.array(on_face), 100 * size)[0] > 1:
            first = sum(map(len, corners))
            corners.append(np.array(on_face)[outline(np.array(on_face), normal)])
            rings.append(list(range(first, first + len(corners[-1]))))
            planes.append(np.append(normal, height))
    return Polytope(np.concatenate(corners), rings, np.reshape(planes, (-1, 4)), _NO_EDGES)


def _planes_on_three(formula: Formula, tips: np.ndarray) -> list[np.ndarray]:
    """Their normals, by Newton's method from the triangles of the sampled hull that join three pieces."""
    count = tips.shape[1]
    if count < 3:
        return []
    from scipy.spatial import ConvexHull

    hull = ConvexHull(tips.reshape(-1, 3))
    triples = np.sort(hull.simplices % count, axis=1)
    joins_three = (np.diff(triples, axis=1) > 0).all(axis=1)
    triples, normals = triples[joins_three], hull.equations[joins_three, :3]
    for _ in range(8 if len(triples) else 0):
        p, q, r = np.take_along_axis(formula.tips(normals), triples[:, :, None], axis=1).transpose(1, 0, 2)
        across = np.cross(q - p, r - p)
        areas = np.linalg.norm(across, axis=1, keepdims=True)
        across *= np.sign((across * normals).sum(axis=1, keepdims=True))
        np.divide(across, areas, out=normals, where=areas > 0)
    return list(normals)


def pack_supports(pieces: Mapping[int, Pieces], hulls: int) -> Supports:
    """`pieces` has them by hull. One function evaluates every distinct formula, each into its own stretch of tips."""
    ordered = [pieces[hull] for hull in sorted(pieces)]
    supports = Supports(piece_kind=list(itertools.chain(*(own.kinds for own in ordered))))
    supports.piece_start = offsets(np.array([len(pieces[k].kinds) if k in pieces else 0 for k in range(hulls)], int))
    supports.piece_axis = np.concatenate([np.zeros((0, 3)), *(own.axes for own in ordered)])
    formulas = {hull: own.formula for hull, own in pieces.items() if own.formula}
    supports.width = 3 + max((len(formula.numbers) for formula in formulas.values()), default=0)
    arguments, tip_start = np.zeros((hulls, supports.width)), np.zeros(hulls, int)
    blocks, starts, count = [], dict[str, int](), 0
    for hull, (function, numbers) in formulas.items():
        if (key := function.serialize()) not in starts:
            starts[key] = count
            blocks.append(_block(function, 3 * count))
            count += function.nnz_out(0) // 3
        arguments[hull, 3 : 3 + len(numbers)] = numbers
        tip_start[hull] = starts[key]
    supports.arguments, supports.tip_start = arguments, tip_start
    supports.tips = np.zeros(3 * max(count, 2))
    if blocks:
        supports.function = Compiled(blocks).bind(np.zeros(0), np.zeros(0))
    return supports


def _block(function: ca.Function, start: int) -> Block:
    """From y to out[start:]."""
    symbols = [ca.SX.sym(f"s{k}") for k in range(function.nnz_in(0))]
    sources = [Place("y", np.array([k])) for k in range(len(symbols))]
    values = entries(function(column(symbols)))
    return Block(1, symbols, sources, [Store(x, Place("out", np.array([start + k]))) for k, x in enumerate(values)])


def make_convex() -> Convex:
    convex = Convex(vertices=np.zeros((MOST_VERTICES + 3) * VERTEX_SIZE), first=_facet(1.0), second=_facet(-1.0))
    convex.normal, convex.point = np.zeros((2, 3))
    convex.triangles = np.zeros(3 * MOST_TRIANGLES)
    convex.planes = np.zeros(4 * MOST_TRIANGLES)
    convex.horizon = np.zeros(6 * MOST_TRIANGLES)
    convex.touches = touches = Touches(features=np.zeros(2 * MOST_TOUCHES), chosen=np.zeros(4))
    touches.gap, touches.label, touches.is_spare = np.zeros((3, MOST_TOUCHES))
    touches.normal, touches.point = np.zeros((2, 3 * MOST_TOUCHES))
    return convex


def _facet(sign: float) -> Facet:
    facet = Facet(sign=sign, line=np.zeros(6), corners=np.zeros(3 * MOST_CORNERS))
    facet.normal, facet.origin = np.zeros((2, 3))
    facet.names, facet.is_over = np.zeros((2, MOST_CORNERS))
    return facet
