"""How far a run can be trusted: its energy balance, its drift and its overlaps."""

from typing import Any

import numpy as np

from holonom.methods.time_stepping import ContactStepper
from holonom.simulation.driver import Driver
from holonom.simulation.settings import Settings
from holonom.simulation.summary import Summary
from holonom.system.system import AUDIT_SIZE, System

_SUSPECT_ENERGY = 0.01  # of the energy in play
_SUSPECT_DRIFT = 1e-4  # of a typical part's size


def summarize(system: System, settings: Settings, driver: Driver, warned: list[str]) -> Summary:
    s, constrained = driver.stepper, system.equations.rows > 0
    summary = Summary(settings.method.name, settings.reason, settings.shown_stabilize if constrained else "none")
    summary.coordinates, summary.compiled = system.equations.name, "unrolled" if system.unrolled else "looped"
    summary.dt, summary.tol, summary.end_time, summary.seconds = settings.dt, settings.tol, s.t, driver.seconds
    summary.steps, summary.rejected, summary.evaluations = s.steps, s.rejected, s.evaluations
    summary.notes, summary.warnings = system.analysis.notes + settings.notes, system.analysis.warnings + warned

    audit = np.ascontiguousarray(driver.rows[:, -AUDIT_SIZE - 1 : -1].T)
    energy, _, _, _, drives, dampers, impacts, friction = audit
    _, kinetic, position_drift, velocity_drift, *most_work = np.abs(audit).max(axis=1).tolist()
    summary.energy_change = float(energy[-1] - energy[0])
    summary.drive_work, summary.damper_work = float(drives[-1]), float(dampers[-1])
    summary.energy_error = float(np.abs(energy - energy[0] - drives - dampers - impacts - friction).max())
    summary.energy_scale = max(kinetic, *most_work, float(np.ptp(energy - audit[1])))
    if constrained:
        summary.position_drift, summary.velocity_drift = position_drift, velocity_drift
    summary.warnings += doubts(system, settings, summary.energy_error, summary.energy_scale, energy[0], position_drift)
    if isinstance(s, ContactStepper):
        gain = float(np.diff(impacts + friction).max(initial=0)) - _unseen(system, energy[0])
        _add_contact(summary, s, float(impacts[-1]), float(friction[-1]), gain)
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
    if settings.stabilize != "projection" and settings.method.family == "explicit":
        remedy = 'Use stabilize = "projection".'
    return found + [f"The constraints drifted by {drift:.2g}. {remedy}"] * bool(drifted)


def _unseen(system: System, first_energy: Any) -> Any:
    """Where nothing moves there is no energy in play, and rounding would look like all of it."""
    return 1e-12 * abs(first_energy) + 1e-7 * system.analysis.lift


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
