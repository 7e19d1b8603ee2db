"""The choice of redundant rows in a large G, by multifrontal Gaussian elimination (Duff and Reid 1983).

The columns of G are eliminated a node at a time. A node's front is a small dense matrix: the rows that start at it,
and what earlier fronts have left of theirs. A row that serves as a pivot stays on, and one that vanishes is redundant.
So loops meet only where they share a node, and the cost is that of a sparse factorisation. G is never squared, which
keeps the soft modes of a slender structure clear of rounding.
"""

import numpy as np

from holonom.codegen.kernels import compiled, copy, fill, kernel
from holonom.codegen.structs import Floats, Ints, shifted
from holonom.linalg.ldl import match_rows
from holonom.linalg.pattern import Pattern, find_pattern, minimum_degree, offsets
from holonom.linalg.saddle_kernels import SaddleCall, SaddleData, row_weight

VANISHED = 1e-6  # the largest entry of what is left of a redundant row, whose length was 1
_RETRIES = 2  # with another threshold, if the count of redundant rows is not the known one
_THRESHOLD_STEP = 30.0


class Fronts(SaddleCall):
    """Front b is stored by rows. Its columns are the rows of panel b of `columns`, with the node's own first."""

    columns: Pattern  # of GᵀG, with a block for each node
    cell_start: Ints  # (blocks + 1,) where each front starts in `cells`
    slot_start: Ints  # (blocks + 1,) where each front's rows start in `slot_row`
    own_rows: Ints  # (blocks,) the number of rows that start at each node. They have its first slots
    entry_cell: Ints  # (entries of G,) each entry's place in `cells`
    slot_row: Ints  # (slots,) the row of G that each row of each front comes from
    filled: Ints  # (blocks,) the number of rows in each front
    cells: Floats  # all the fronts
    trial: Floats  # scratch: a copy of one front
    is_pivot: Floats  # (most rows of a front,) scratch: 1 for each row that has been a pivot
    is_independent: Floats  # (most rows of a front,) scratch: 1 for each row that the front's others don't span
    kept: Floats  # (row_count,) 1 for each row of G that stays on


def fronts_of(s: SaddleData) -> Fronts:
    """Lay out the fronts for the rows of this system."""
    row = np.repeat(np.arange(s.row_count), np.diff(s.row_start))
    columns = _column_pattern(s, row)
    place = np.zeros(s.pattern.size, np.int64)
    place[columns.unknown] = np.arange(columns.size)
    column = place[s.entry_column]
    home = np.full(s.row_count, columns.blocks)  # each row's first node, and none for a row with no entries
    np.minimum.at(home, row, columns.block_of[column])
    own_rows = np.bincount(home, minlength=columns.blocks + 1)[:-1]

    lengths = np.diff(columns.row_start).astype(np.int64)  # of the rows of each front
    capacity = own_rows.copy()
    for block, (length, width) in enumerate(zip(lengths.tolist(), np.diff(columns.first).tolist(), strict=True)):
        if length > width:
            parent = columns.block_of[columns.rows[columns.row_start[block] + width]]
            capacity[parent] += min(capacity[block], length)
    cell_start, slot_start = offsets(capacity * lengths), offsets(capacity)

    by_home = np.argsort(home, kind="stable")[: own_rows.sum()]
    slot = np.zeros(s.row_count, np.int64)
    slot[by_home] = np.arange(len(by_home)) - offsets(own_rows)[home[by_home]]
    slot_row = np.zeros(slot_start[-1], np.int32)
    slot_row[slot_start[home[by_home]] + slot[by_home]] = by_home
    front = home[row]
    keys = np.repeat(np.arange(columns.blocks), lengths) * columns.size + columns.rows
    along = np.searchsorted(keys, front * columns.size + column) - columns.row_start[front]
    return Fronts(
        code=compiled(choose_rows_by_fronts),
        data=s,
        columns=columns,
        cell_start=cell_start,
        slot_start=slot_start,
        own_rows=own_rows,
        entry_cell=cell_start[front] + slot[row] * lengths[front] + along,
        slot_row=slot_row,
        filled=np.zeros(columns.blocks),
        cells=np.zeros(cell_start[-1]),
        trial=np.zeros(np.diff(cell_start).max()),
        is_pivot=np.zeros(capacity.max()),
        is_independent=np.zeros(capacity.max()),
        kept=np.zeros(s.row_count),
    )


def _column_pattern(s: SaddleData, row: np.ndarray) -> Pattern:
    """The pattern of GᵀG, given the row of each entry. Its unknowns are places in the saddle-point elimination."""
    whole = s.pattern
    blocks = np.flatnonzero(whole.unknown[whole.first[:-1]] < s.velocities)
    node = np.searchsorted(blocks, whole.block_of[s.entry_column])
    row, node = np.divmod(np.unique(row * len(blocks) + node), len(blocks))
    # The nodes of a row lie side by side, so each pair of them is some steps apart.
    pairs = [np.zeros((0, 2), np.int64)]
    for step in range(1, np.bincount(row).max(initial=0)):
        pairs.append(np.column_stack([node[:-step], node[step:]])[row[:-step] == row[step:]])
    edges = np.concatenate(pairs)
    order = minimum_degree(list(range(len(blocks))), edges)
    return find_pattern(whole.first[blocks], np.diff(whole.first)[blocks], edges, order)


@kernel
def choose_rows_by_fronts(f: Fronts, t: float, values: Floats, out: Floats) -> int:
    """Mask the rows that the others span, and return how many they are.

    If `redundant` is not negative, just so many are masked; at a singular pose the mask then stays as it was.
    """
    s = f.data
    threshold = VANISHED
    count = count_redundant(f, values, threshold)
    for _ in range(_RETRIES):
        if s.redundant < 0 or count == s.redundant:
            break
        # Drift off the manifold hides redundant rows, and a singular pose nearby feigns them.
        threshold = threshold * _THRESHOLD_STEP if count < s.redundant else threshold / _THRESHOLD_STEP
        count = count_redundant(f, values, threshold)
    if s.redundant < 0 or count == s.redundant:
        copy(f.kept, s.mask, s.row_count)
    return count


@kernel
def count_redundant(f: Fronts, values: Floats, threshold: float) -> int:
    """Set `kept` to a largest set of independent rows, and return the number of the rest."""
    load_fronts(f, values)
    fill(f.kept, f.data.row_count)
    count = f.data.row_count
    for block in range(f.columns.blocks):
        count -= reduce_front(f, block, threshold)
    return count


@kernel
def load_fronts(f: Fronts, values: Floats) -> None:
    """Put each row of G into its first front, scaled to length 1 in the `metric`, so that masses play no part."""
    s = f.data
    fill(f.cells, f.cell_start[f.columns.blocks])
    for block in range(f.columns.blocks):
        f.filled[block] = f.own_rows[block]
    for row in range(s.row_count):
        weight = row_weight(s, values, row, s.metric)
        for e in range(s.row_start[row], s.row_start[row + 1]):
            scale = (s.metric[s.pattern.unknown[s.entry_column[e]]] / weight) ** 0.5
            f.cells[f.entry_cell[e]] += values[s.entry_value[e]] * scale


@kernel
def reduce_front(f: Fronts, block: int, threshold: float) -> int:
    """Eliminate a node's own columns, and pass the rest of its independent rows on. Returns the number of pivots."""
    p = f.columns
    width = p.first[block + 1] - p.first[block]
    length = p.row_start[block + 1] - p.row_start[block]
    count = f.filled[block]
    front = shifted(f.cells, f.cell_start[block])
    slot_row = shifted(f.slot_row, f.slot_start[block])
    # Rows that repeat within the front are dropped first, with pivots from all of its columns.
    copy(front, f.trial, count * length)
    for i in range(count):
        f.is_independent[i] = 1.0
    eliminate(f, block, f.trial, length, threshold)
    copy(f.is_pivot, f.is_independent, count)
    # What is too small for a pivot is neglected, so that must be well below what counts as vanished.
    pivots = eliminate(f, block, front, width, 0.1 * threshold)
    for i in range(count):
        if f.is_pivot[i]:
            f.kept[slot_row[i]] = 1.0
    if length > width:
        parent = p.block_of[p.rows[p.row_start[block] + width]]
        parent_length = p.row_start[parent + 1] - p.row_start[parent]
        match_rows(p, block, width, parent)
        for i in range(count):
            if f.is_independent[i] and not f.is_pivot[i]:
                slot = f.filled[parent]
                f.filled[parent] = slot + 1
                f.slot_row[f.slot_start[parent] + slot] = slot_row[i]
                into = shifted(f.cells, f.cell_start[parent] + slot * parent_length)
                for j in range(width, length):
                    into[p.relative[j]] = front[i * length + j]
    return pivots


@kernel
def eliminate(f: Fronts, block: int, front: Floats, width: int, threshold: float) -> int:
    """Aᵢⱼ −= Aᵢₖ Aᵣⱼ / Aᵣₖ among the independent rows, with Aᵣₖ the largest entry left in the first `width` columns.

    It stops at the threshold, marks the rows r in `is_pivot`, and returns their number.
    """
    length = f.columns.row_start[block + 1] - f.columns.row_start[block]
    count = f.filled[block]
    fill(f.is_pivot, count)
    for pivots in range(width):
        best, column, score = -1, 0, 0.0
        for i in range(count):
            if f.is_independent[i] and not f.is_pivot[i]:
                preference = f.data.preference[f.slot_row[f.slot_start[block] + i]]
                for j in range(width):
                    size = abs(front[i * length + j])
                    if size > threshold and size * preference > score:
                        best, column, score = i, j, size * preference
        if best < 0:
            return pivots
        f.is_pivot[best] = 1.0
        for i in range(count):
            if f.is_independent[i] and not f.is_pivot[i] and front[i * length + column] != 0:
                ratio = front[i * length + column] / front[best * length + column]
                for j in range(length):
                    front[i * length + j] -= ratio * front[best * length + j]
                front[i * length + column] = 0.0
    return width
