"""`Plays`: keeps a pose within the free play of its couplings, such as a gear's backlash."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from holonom.assembly.rows import has_play, rows_by_element
from holonom.errors import InputError
from holonom.names import listing

if TYPE_CHECKING:
    from holonom.assembly.assembler import Assembler

Place = Callable[["Assembler"], np.ndarray]
_ROUNDING = 1e-9  # in m or rad


class Plays:
    """A play is zero in its middle. To hold one at a value, a twin of the assembler takes its coupling as rigid."""

    def __init__(self, assembler: "Assembler") -> None:
        self._assembler = assembler
        self._couplings = [element for element in assembler.mechanism.elements if has_play(element)]
        self._halves = np.array([element.data["half_play"] for element in self._couplings], float)

    def keeping(self, place: Place, before: np.ndarray | None = None) -> np.ndarray:
        """The pose from `place`, with each play that it would leave held in the middle.

        Teeth that time-stepping has left in each other in the state `before` may stay so.
        """
        y = place(self._assembler)
        if not self._couplings:
            return y
        room = self._halves if before is None else np.maximum(self._halves, np.abs(self._values(before)))
        held: dict[int, float] = {}
        tried: set[int] = set()
        while untried := [k for k in self._beyond(y, room) if k not in tried]:
            tried.add(k := untried[0])
            twin = self._twin(held | {k: 0.0})
            try:
                y = place(twin)
            except InputError:
                continue  # the stated positions and the other plays decide it
            held[k] = 0.0
            self._assembler.notes[:] = twin.notes
        if held and self._beyond(y, room):
            y = place(self._twin(self._shares(place, held, y)))
        if self._beyond(y, room):
            raise InputError(
                f"{listing([self._couplings[k].path for k in sorted(tried)])}: the stated positions lie beyond the "
                "free play, and the other gear can't follow. State positions that agree and are within its travel, "
                "or that of only one of the joints that it couples."
            )
        return y

    def _shares(self, place: Place, middles: dict[int, float], y: np.ndarray) -> dict[int, float]:
        """Where both ends of a train are stated, values for the held plays at which the fullest of all is least full.

        With each play as a share of its half, that is the least s with |u + A z| ≤ s.
        """
        from scipy.optimize import linprog

        u = self._values(y) / self._halves
        at_flank = [place(self._twin(middles | {k: self._halves[k]})) for k in middles]
        slopes = np.column_stack([self._values(pose) / self._halves - u for pose in at_flank])
        rows = np.column_stack([np.vstack([slopes, -slopes]), -np.ones(2 * len(u))])
        shares = linprog(np.eye(len(middles) + 1)[-1], rows, np.concatenate([-u, u]), bounds=(None, None)).x[:-1]
        return {k: float(share * self._halves[k]) for k, share in zip(middles, shares, strict=True)}

    def _twin(self, plays: Mapping[int, float]) -> "Assembler":
        rigid = []
        for k, play in plays.items():
            coupling = self._couplings[k]
            data = coupling.data | {"offset": coupling.data["offset"] + play}
            rigid.append(replace(coupling, data=data, stop_settings=(), others=()))
        return self._assembler.with_elements(rigid)

    @cached_property
    def _gauge(self) -> "Assembler":
        """Its rows measure the plays."""
        return self._twin(dict.fromkeys(range(len(self._couplings)), 0.0))

    def _values(self, y: np.ndarray) -> np.ndarray:
        values = self._gauge.manifold.row_values(y)
        row_of = {element.path: rows[0] for element, rows in rows_by_element(self._gauge.numbering) if rows}
        return values[[row_of[coupling.path] for coupling in self._couplings]]

    def _beyond(self, y: np.ndarray, room: np.ndarray) -> list[int]:
        return np.flatnonzero(np.abs(self._values(y)) > room + _ROUNDING).tolist()
