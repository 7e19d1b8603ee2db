"""`Log`: what a run's table of contact events and its summary show."""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Struct, shifted
from holonom.collision.records import Scene
from holonom.contact.rows import Rows

EVENT_KINDS = ("impact", "lift-off", "slip", "stick")
IMPACT, LIFT_OFF, SLIP, STICK = range(4)
MOST_EVENTS = 99_999
UNCONVERGED = "The contact solver didn't converge"  # in the note that tells of it
_NO_PART = -1
EVENT_SIZE = 6  # numbers to an event


class Log(Struct):
    """Parts are numbered as the scene's owners, and the stops follow those."""

    event_count: int  # with those that found no room
    events: Floats  # (MOST_EVENTS, 6) time in s, kind, two parts, speed of approach in m/s, normal impulse in N s
    unconverged: int  # the solves that didn't converge
    worst_residual: float  # among those, over the velocities in play
    deepest_overlap: float  # of two shapes, in m
    deepest_dip: float  # of the impacts' work, in a row that lies within a time step, in J

    def clear(self) -> None:
        self.event_count = self.unconverged = 0
        self.worst_residual = self.deepest_overlap = self.deepest_dip = 0.0

    def drop_after(self, t: float) -> None:
        """Forget the events of a step's end, where the run stopped within that step."""
        if self.event_count <= MOST_EVENTS:
            self.event_count = int(np.count_nonzero(self.events[: self.event_count, 0] <= t))

    def table(self, part_names: Sequence[str]) -> dict[str, np.ndarray]:
        names = np.array([*part_names, ""])  # the last is for _NO_PART
        t, kind, first, second, speed, impulse = self.events[: self.event_count].T.copy()
        parts = {"first": names[first.astype(int)], "second": names[second.astype(int)]}
        return {"t": t, "kind": np.array(EVENT_KINDS)[kind.astype(int)], **parts, "speed": speed, "impulse": impulse}

    def remarks(self) -> list[str]:
        said = []
        if self.event_count > MOST_EVENTS:
            said.append(f"The table of contact events holds only the first {MOST_EVENTS:,} of {self.event_count:,}.")
        if self.unconverged:
            said.append(
                f"{UNCONVERGED} in {self.unconverged:,} steps. At worst it was off by {self.worst_residual:.1e} of the "
                "velocities in play. To see whether that matters, compare a run with a smaller dt."
            )
        return said


def make_log() -> Log:
    return Log(events=np.zeros((MOST_EVENTS, EVENT_SIZE)))


@kernel
def log_event(log: Log, rows: Rows, scene: Scene, t: float, kind: int, i: int, speed: float) -> None:
    """An impact is logged once the rows hold its impulse."""
    if log.event_count < MOST_EVENTS:
        entry = shifted(log.events, EVENT_SIZE * log.event_count)
        entry[0] = t
        entry[1] = kind
        if i < rows.stops:
            entry[2] = scene.owners + i
            entry[3] = _NO_PART
        else:
            entry[2] = scene.owner[scene.points.first[i - rows.stops]]
            entry[3] = scene.owner[scene.points.second[i - rows.stops]]
        entry[4] = speed
        entry[5] = rows.impulse[3 * i] if kind == IMPACT else 0.0
    log.event_count += 1


@kernel
def drop_events_after(log: Log, t: float) -> None:
    """For a step that was cut back to t."""
    while 0 < log.event_count <= MOST_EVENTS and log.events[EVENT_SIZE * (log.event_count - 1)] > t:
        log.event_count -= 1


@kernel
def log_overlaps(log: Log, rows: Rows) -> None:
    for i in range(rows.stops, rows.count):
        log.deepest_overlap = max(log.deepest_overlap, -rows.gap[i])
