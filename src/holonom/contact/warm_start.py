"""`WarmStart`: the contact forces of the last step, in a hash table under the contacts' keys."""

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, Struct
from holonom.collision.vectors import dot, load, scale, store
from holonom.contact.rows import Rows, carries_load, in_world

_FEWEST_SLOTS = 16
_EMPTY = 0
_KNUTH_HASH = 2654435761


class WarmStart(Struct):
    slots: int  # in use: a power of two, and at least twice the contacts
    tag: Floats  # (slots,) a contact's key plus one, or _EMPTY
    force: Floats  # (slots, 3) in the world's axes, which outlast a change of the tangents, in N

    def clear(self) -> None:
        self.slots = _FEWEST_SLOTS
        self.tag[:_FEWEST_SLOTS] = _EMPTY


def make_warm_start(rows: Rows) -> WarmStart:
    most = max(4 * rows.capacity, _FEWEST_SLOTS)
    return WarmStart(slots=_FEWEST_SLOTS, tag=np.zeros(most), force=np.zeros(3 * most))


@kernel
def _slot_of(memory: WarmStart, key: float) -> int:
    """The slot that holds a key, or else the empty one that would, by linear probing."""
    mask = memory.slots - 1
    slot = (int(key) * _KNUTH_HASH >> 7) & mask
    while memory.tag[slot] != key + 1 and memory.tag[slot] != _EMPTY:
        slot = (slot + 1) & mask
    return slot


@kernel
def had_load(memory: WarmStart, rows: Rows, i: int) -> bool:
    return memory.tag[_slot_of(memory, rows.key[i])] != _EMPTY


@kernel
def recall_impulse(memory: WarmStart, rows: Rows, i: int) -> None:
    """λ = duration × the force that contact i last had, or 0 if it is new."""
    slot = _slot_of(memory, rows.key[i])
    if memory.tag[slot] == _EMPTY:
        store(rows.impulse, 3 * i, (0.0, 0.0, 0.0))
        return
    impulse = scale(rows.duration, load(memory.force, 3 * slot))
    for row in range(3):
        rows.impulse[3 * i + row] = dot(impulse, load(rows.axes, 9 * i + 3 * row))


@kernel
def remember_forces(memory: WarmStart, rows: Rows) -> None:
    """Keep λ / duration of each contact that carries a load, and forget the rest."""
    memory.slots = _FEWEST_SLOTS
    while memory.slots < 2 * rows.count:
        memory.slots *= 2
    fill(memory.tag, memory.slots)
    for i in range(rows.count):
        if carries_load(rows, i):
            slot = _slot_of(memory, rows.key[i])
            memory.tag[slot] = rows.key[i] + 1
            force = scale(1 / rows.duration, load(rows.impulse, 3 * i))
            store(memory.force, 3 * slot, in_world(rows, i, force))
