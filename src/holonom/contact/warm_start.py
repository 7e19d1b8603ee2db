"""`WarmStart`: the contact forces of the last step, in a hash table under the contacts' keys."""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Ints, Struct
from holonom.collision.vectors import dot, load, load_index, scale, store
from holonom.contact.rows import Rows, carries_load, in_world

_FEWEST_SLOTS = 16
_EMPTY = -1
_KNUTH_HASH = 2654435761


class WarmStart(Struct):
    """The entries lie in the order of the rows, which changes little. So only the small table is read at random."""

    slots: int  # in use: a power of two, and at least twice the contacts
    table: Ints  # (slots,) an entry, or _EMPTY
    key: Floats  # (entries,)
    force: Floats  # (entries, 3) in the world's axes, which outlast a change of the tangents, in N

    def clear(self) -> None:
        self.slots = _FEWEST_SLOTS
        self.table[:_FEWEST_SLOTS] = _EMPTY


def make_warm_start(rows: Rows) -> WarmStart:
    table = np.full(max(4 * rows.capacity, _FEWEST_SLOTS), _EMPTY, np.int32)
    return WarmStart(slots=_FEWEST_SLOTS, table=table, key=np.zeros(rows.capacity), force=np.zeros(3 * rows.capacity))


@kernel
def _slot_of(memory: WarmStart, key: float) -> int:
    """The slot that holds a key, or else the empty one that would, by linear probing."""
    # Only the high bits of the product depend on all of the key's, whose low ones hold just the label.
    folded = (int(key) ^ (int(key) >> 31)) & 0x7FFFFFFF
    slot = ((folded * _KNUTH_HASH) & 0xFFFFFFFF) * memory.slots >> 32
    while memory.table[slot] != _EMPTY and memory.key[memory.table[slot]] != key:
        slot = (slot + 1) & (memory.slots - 1)
    return slot


@kernel
def had_load(memory: WarmStart, rows: Rows, i: int) -> bool:
    return memory.table[_slot_of(memory, rows.key[i])] != _EMPTY


@kernel
def recall_impulse(memory: WarmStart, rows: Rows, i: int) -> None:
    """λ = duration × the force that contact i last had, or 0 if it is new."""
    entry = load_index(memory.table, _slot_of(memory, rows.key[i]))
    if entry == _EMPTY:
        store(rows.impulse, 3 * i, (0.0, 0.0, 0.0))
        return
    impulse = scale(rows.duration, load(memory.force, 3 * entry))
    for row in range(3):
        rows.impulse[3 * i + row] = dot(impulse, load(rows.axes, 9 * i + 3 * row))


@kernel
def remember_forces(memory: WarmStart, rows: Rows) -> None:
    """Keep λ / duration of each contact that carries a load, and forget the rest."""
    memory.slots = _FEWEST_SLOTS
    while memory.slots < 2 * rows.count:
        memory.slots *= 2
    for slot in range(memory.slots):
        memory.table[slot] = _EMPTY
    entry = 0
    for i in range(rows.count):
        if carries_load(rows, i):
            memory.table[_slot_of(memory, rows.key[i])] = entry
            memory.key[entry] = rows.key[i]
            force = scale(1 / rows.duration, load(rows.impulse, 3 * i))
            store(memory.force, 3 * entry, in_world(rows, i, force))
            entry += 1
