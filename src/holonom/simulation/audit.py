"""How far a run can be trusted: its energy balance, its drift and its overlaps."""

from typing import Any

import numpy as np

from holonom.methods.method import Stabilization
from holonom.methods.time_stepping import ContactStepper
from holonom.simulation.driver import Driver
from holonom.simulation.settings import Settings
from holonom.simulation.summary import Summary
from holonom.system.system import AUDIT_SIZE, System

_SUSPECT_ENERGY = 0.01  # of the energy in play
_SUSPECT_DRIFT = 1e-4  # of a typical part's size


class Tally:
    """The extremes of the audit entries, over the blocks of rows so far."""

    def __init__(self) -> None:
        self.first, self.last, self.largest = np.zeros((3, AUDIT_SIZE))
        self.error, self.lowest, self.highest, self.gain, self._empty = 0.0, np.inf, -np.inf, 0.0, True

    def add(self, rows: np.ndarray) -> None:
        audit = np.ascontiguousarray(rows[:, -AUDIT_SIZE - 1 : -1].T)
        if self._empty:
            self.first, self._empty = audit[:, 0], False
        with np.errstate(all="ignore"):
            potential, contact = audit[0] - audit[1], audit[6] + audit[7]
            self.error = np.abs(audit[0] - self.first[0] - audit[4] - audit[5] - contact).max(initial=self.error)
            self.lowest, self.highest = potential.min(initial=self.lowest), potential.max(initial=self.highest)
            self.gain = (contact[1:] - contact[:-1]).max(
                initial=max(self.gain, contact[0] - self.last[6] - self.last[7])
            )
        self.last, self.largest = audit[:, -1], np.maximum(self.largest, np.abs(audit).max(axis=1))


def summarize(system: System, settings: Settings, driver: Driver, tally: Tally, warned: list[str]) -> Summary:
    s, constrained = driver.stepper, system.equations.rows > 0
    summary = Summary(settings.method.name, settings.reason, settings.shown_stabilize if constrained else "none")
    summary.coordinates, summary.compiled = system.equations.name, "unrolled" if system.unrolled else "looped"
    summary.dt, summary.tol, summary.end_time, summary.seconds = settings.dt, settings.tol, s.t, driver.seconds
    summary.steps, summary.rejected, summary.evaluations = s.steps, s.rejected, s.evaluations
    summary.notes, summary.warnings = system.assembled.notes + settings.notes, system.assembled.warnings + warned

    first, (last, _, _, _, drives, dampers, impacts, friction) = float(tally.first[0]), tally.last.tolist()
    _, kinetic, position_drift, velocity_drift, *most_work = tally.largest.tolist()
    summary.energy_change, summary.drive_work, summary.damper_work = last - first, drives, dampers
    summary.energy_error = float(tally.error)
    summary.energy_scale = max(kinetic, *most_work, float(tally.highest) - float(tally.lowest))
    if constrained:
        summary.position_drift, summary.velocity_drift = position_drift, velocity_drift
    summary.warnings += doubts(system, settings, summary.energy_error, summary.energy_scale, first, position_drift)
    if isinstance(s, ContactStepper):
        _add_contact(summary, s, impacts, friction, float(tally.gain) - _unseen(system, first))
    return summary


def suspects(system: System, error: Any, scale: Any, first_energy: Any, drift: Any) -> tuple[Any, Any]:
    """Whether the energy balance is off, and whether the constraints drifted, for one run or for arrays of them."""
    balanced = error <= _SUSPECT_ENERGY * scale + _unseen(system, first_energy)
    held = drift <= _SUSPECT_DRIFT * system.length
    return np.logical_not(balanced), np.logical_not(held) & (system.equations.rows > 0)


def doubts(
    system: System, settings: Settings, error: float, scale: float, first_energy: float, drift: float
) -> list[str]:
    unbalanced, drifted = suspects(system, error, scale, first_energy, drift)
    remedy = "Make dt smaller, or use a method with error control." if settings.dt else "Make tol smaller."
    found = [f"The energy balance is off by {error:.2g} J: distrust this run. {remedy}"] if unbalanced else []
    if settings.stabilize != "projection" and settings.method.stabilization is Stabilization.CHOSEN:
        remedy = 'Use stabilize = "projection".'
    return found + [f"The constraints drifted by {drift:.2g}. {remedy}"] * bool(drifted)


def _unseen(system: System, first_energy: Any) -> Any:
    """Where nothing moves there is no energy in play, and rounding would look like all of it."""
    return 1e-12 * abs(first_energy) + 1e-7 * system.assembled.lift


def _add_contact(summary: Summary, s: ContactStepper, impacts: float, friction: float, gain: float) -> None:
    c = s.contacts
    summary.impact_work, summary.friction_work = impacts, friction
    summary.contact_events, summary.overlap = c.logged, c.deepest
    summary.notes += s.problem.remarks()
    if s.handed_over:
        summary.notes.append(
            f"Events crowded, or friction left no consistent forces, {s.handed_over} time(s). Time-stepping took over "
            f"for {s.handed_time:.3g} s in all, at first order."
        )
    if gain > 1e-3 * summary.energy_scale:
        summary.notes.append(
            f"Contact gave the mechanism {gain:.2g} J between two rows, as a bounce with friction can."
        )
    if c.deepest > 0.05 * c.length:
        summary.warnings.append(f"Shapes overlapped by {c.deepest:.2g} m. Check the starting pose, or make dt smaller.")
