"""The pattern of a block-sparse factorisation without pivoting: found once, then used at every step."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from holonom.codegen.structs import Ints, Struct


class Pattern(Struct):
    """Each block of unknowns has one dense panel, stored by columns: its own rows, then the rows below them."""

    size: int  # the number of unknowns
    blocks: int  # the number of blocks
    stored: int  # the number of entries in all the panels
    unknown: Ints  # (size,) the caller's index of each unknown, in the order of elimination
    block_of: Ints  # (size,) the block of each unknown
    first: Ints  # (blocks + 1,) each block's first unknown
    row_start: Ints  # (blocks + 1,) where each panel's rows start in `rows`
    rows: Ints  # (row_start[blocks],) the unknown of each row of each panel, rising within a panel
    panel_start: Ints  # (blocks + 1,) where each panel starts among the stored entries
    relative: Ints  # (size + 1,) scratch: where the rows of one panel lie in a later one


def find_pattern(starts: np.ndarray, widths: np.ndarray, edges: np.ndarray, order: Sequence[int]) -> Pattern:
    """Block b holds `widths[b]` unknowns from `starts[b]` on. `edges` are pairs of blocks that are coupled."""
    rank = np.zeros(len(starts), int)
    rank[list(order)] = np.arange(len(order))
    # Eliminating a block couples all those below it, so the first of them inherits the rest (the elimination tree).
    below: list[set[int]] = [set() for _ in order]
    for a, b in np.sort(rank[edges], axis=1).tolist():
        if a != b:
            below[a].add(b)
    members, counts = [], []
    for block, later in enumerate(below):
        ordered = sorted(later)
        if ordered:
            below[ordered[0]].update(ordered[1:])
        members += [block, *ordered]
        counts.append(1 + len(ordered))
    starts, widths = starts[list(order)], widths[list(order)]
    first = offsets(widths)
    row_start = offsets(widths[members])[offsets(np.array(counts, int))]
    panel_start = offsets(np.diff(row_start) * widths)
    return Pattern(
        size=first[-1],
        blocks=len(order),
        stored=panel_start[-1],
        unknown=ranges(starts, widths),
        block_of=np.repeat(np.arange(len(order)), widths),
        first=first,
        row_start=row_start,
        rows=ranges(first[members], widths[members]),
        panel_start=panel_start,
        relative=np.zeros(first[-1] + 1),
    )


def addresses(pattern: Pattern, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where the panels keep the entries (a, b) of the lower triangle, given by their places in the elimination."""
    row = np.maximum(a, b).astype(np.int64)
    column = np.minimum(a, b)
    heights = np.diff(pattern.row_start).astype(np.int64)
    keys = np.repeat(np.arange(pattern.blocks), heights) * pattern.size + pattern.rows
    block = pattern.block_of[column].astype(np.int64)
    down = np.searchsorted(keys, block * pattern.size + row) - pattern.row_start[block]
    return pattern.panel_start[block] + (column - pattern.first[block]) * heights[block] + down


def minimum_degree(blocks: Sequence[int], edges: np.ndarray) -> list[int]:
    """A fill-reducing order of `blocks`, by approximate minimum degree. Edges to other blocks are ignored."""
    if len(blocks) < 3:
        return list(blocks)
    local = np.full(max(max(blocks), int(edges.max(initial=0))) + 1, -1)
    diagonal = np.arange(len(blocks))
    local[list(blocks)] = diagonal
    pairs = local[edges]
    a, b = pairs[(pairs >= 0).all(axis=1)].T
    rows, columns = np.concatenate([a, b, diagonal]).tolist(), np.concatenate([b, a, diagonal]).tolist()
    return [blocks[i] for i in ca.Sparsity.triplet(len(blocks), len(blocks), rows, columns).amd()]


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of a run of pieces starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """range(start, start + size) for each pair, end to end."""
    ends = offsets(sizes)
    return np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])
