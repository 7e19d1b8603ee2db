"""Drops what a looped program writes to its scratch memory and never reads, as unrolling does by itself."""

from collections.abc import Sequence
from dataclasses import replace

import casadi as ca
import numpy as np

from holonom.codegen.program import Block, Stage, column


def pruned(stages: Sequence[Stage], work_size: int, kept: range = range(0)) -> list[Stage]:
    """It still writes `y`, `out`, `inputs` and the `kept` entries of `work`. A call may read anything."""
    is_read = np.zeros(work_size, bool)
    is_read[kept] = True
    found: list[Stage] = []
    for stage in reversed(stages):
        if not isinstance(stage, Block):
            is_read[:] = True
            found.append(stage)
        elif block := _needed_part(stage, is_read):
            found.append(block)
    return found[::-1]


def _needed_part(block: Block, is_read: np.ndarray) -> Block | None:
    """Marks what that part reads. Instances in turn read each other's stores, so that may call for more of them."""
    part, count = None, 0
    while True:
        stores = [x for x in block.stores if x.place.array != "work" or is_read[x.place.index].any()]
        if len(stores) == count:
            return part
        count = len(stores)
        used = {symbol.element_hash() for symbol in ca.symvar(column([store.value for store in stores]))}
        wanted = [i for i, symbol in enumerate(block.symbols) if symbol.element_hash() in used]
        symbols, sources = [block.symbols[i] for i in wanted], [block.sources[i] for i in wanted]
        part = replace(block, symbols=symbols, sources=sources, stores=stores)
        for array, index in sources:
            if array == "work":
                is_read[index] = True
        if not block.in_turn:
            return part
