"""`Watch`: the signs that a live run has gone wrong though no step has failed, as in a jam."""

from collections import deque

from holonom.methods.contact_stepper import ContactStepper
from holonom.simulation.simulator import Simulator

_WINDOW = 1.0  # seconds of work over which the progress is judged
_CRAWL = 0.02  # of the natural speed
_OPEN = 0.01  # of a typical part's size: a gap in a joint that the eye sees
_DEEP = 0.05  # of the same, as in a run's summary

_JAM = "If a motion drives the mechanism against a stop or past its travel, it has jammed."


class Watch:
    def __init__(self, sim: Simulator, natural_speed: float) -> None:
        self._sim, self._natural_speed = sim, natural_speed
        self._frames: deque[tuple[float, float]] = deque()  # the seconds of work and the time gained, of each
        self._spent = self._gained = 0.0  # their sums

    def record(self, spent: float, gained: float) -> None:
        self._frames.append((spent, gained))
        self._spent += spent
        self._gained += gained
        while self._spent - self._frames[0][0] > _WINDOW:
            spent, gained = self._frames.popleft()
            self._spent -= spent
            self._gained -= gained

    def trouble(self) -> str | None:
        sim = self._sim
        when = f"At t = {sim.t:.4g}"
        if self._spent > _WINDOW and self._gained < _CRAWL * self._natural_speed * self._spent:
            return f"{when} the run all but stands still. {_JAM} Otherwise try another method."
        if sim["drift.position"] > _OPEN * sim._system.length:
            return f"{when} the joints have come apart. {_JAM} Otherwise the method lets them drift."
        if isinstance(sim._stepper, ContactStepper):
            contacts = sim._stepper.contacts
            if contacts.log.unconverged and contacts.log.deepest_overlap > _DEEP * contacts.length:
                return f"{when} contact could not keep the shapes apart. {_JAM} Otherwise make dt smaller."
        return None
