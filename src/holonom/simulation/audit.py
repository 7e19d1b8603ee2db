"""How far a run can be trusted: its energy balance, its drift and its overlaps."""

from typing import TypeVar

import numpy as np

from holonom.equations.bending import bend_warnings
from holonom.linalg.saddle import ILL_CONDITIONED
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.method import Stabilization
from holonom.simulation.driver import Driver
from holonom.simulation.settings import Settings
from holonom.simulation.summary import Summary
from holonom.simulation.tally import Tally, energy_scale
from holonom.system.system import System

_SUSPECT_ENERGY = 0.01  # of the energy in play
_SUSPECT_DRIFT = 1e-4  # of a typical part's size
SUSPECT_OVERLAP = 0.05  # of the same

Figure = TypeVar("Figure", float, np.ndarray)  # of one run, or of each of many


def summarize(system: System, settings: Settings, driver: Driver, tally: Tally, warned: list[str]) -> Summary:
    stepper = driver.stepper
    constrained = system.equations.rows > 0
    summary = Summary(settings.method.name, settings.reason, settings.shown_stabilize if constrained else "none")
    summary.coordinates = system.equations.name
    summary.compiled = "unrolled" if system.unrolled else "looped"
    summary.dt, summary.tol = settings.dt, settings.tol
    summary.end_time = stepper.t
    summary.seconds = driver.seconds
    summary.steps, summary.rejected, summary.evaluations = stepper.steps, stepper.rejected, stepper.evaluations
    summary.notes = system.assembled.notes + settings.notes + driver.notes()
    summary.warnings = system.assembled.warnings + warned + driver.warnings()

    summary.energy_change = tally.energy - tally.first_energy
    summary.drive_work, summary.damper_work = tally.drive_work, tally.damper_work
    summary.energy_error = tally.energy_error
    summary.energy_scale = energy_scale(tally)
    if constrained:
        summary.position_drift, summary.velocity_drift = tally.position_drift, tally.velocity_drift
    summary.warnings += doubts(
        system, settings, tally.energy_error, summary.energy_scale, tally.first_energy, tally.position_drift
    )
    summary.warnings += bend_warnings(system.equations).values()
    if system.equations.saddle.fell_short and ILL_CONDITIONED not in summary.warnings:
        summary.warnings.append(ILL_CONDITIONED)
    if isinstance(stepper, ContactStepper):
        gain = tally.contact_gain - stepper.contacts.log.deepest_dip - _energy_floor(system, tally.first_energy)
        _add_contact(summary, stepper, tally.impact_work, tally.friction_work, gain)
    if compliance := system.extras.compliance:
        summary.notes += [note for note in compliance.notes if note not in summary.notes]
        summary.warnings += [warning for warning in compliance.warnings if warning not in summary.warnings]
    return summary


def suspects(
    system: System, error: Figure, scale: Figure, first_energy: Figure, drift: Figure
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the energy balance is off, and whether the constraints drifted. NaN counts as both."""
    balanced = error <= _SUSPECT_ENERGY * scale + _energy_floor(system, first_energy)
    held = drift <= _SUSPECT_DRIFT * system.length
    return np.logical_not(balanced), np.logical_not(held) & (system.equations.rows > 0)


def doubts(
    system: System, settings: Settings, error: float, scale: float, first_energy: float, drift: float
) -> list[str]:
    """The warnings for a run with these figures."""
    unbalanced, drifted = suspects(system, error, scale, first_energy, drift)
    remedy = "Make dt smaller, or use a method with error control." if settings.dt else "Make tol smaller."
    found = []
    if unbalanced:
        found.append(f"The energy balance is off by {error:.2g} J: distrust this run. {remedy}")
    if drifted:
        if settings.stabilize != "projection" and settings.method.stabilization is Stabilization.CHOSEN:
            remedy = 'Use stabilize = "projection".'
        found.append(f"The constraints drifted by {drift:.2g}. {remedy}")
    return found


def _energy_floor(system: System, first_energy: Figure) -> Figure:
    """An error too small to count, in J. Where nothing moves, rounding would look like all the energy in play."""
    assembled = system.assembled
    floor = 1e-12 * abs(first_energy) + 1e-7 * assembled.lift
    if assembled.mechanism.live_keys.switches.can_slide:  # what sticks creeps by rounding, under loads that do work
        mass = sum(node.mass for node in assembled.mechanism.nodes)
        return floor + 1e-12 * mass * (system.length * (assembled.pace or 1.0)) ** 2
    return floor


def _add_contact(summary: Summary, s: ContactStepper, impacts: float, friction: float, gain: float) -> None:
    c = s.contacts
    c.log.drop_after(s.t)
    summary.impact_work, summary.friction_work = impacts, friction
    summary.contact_events, summary.overlap = c.log.event_count, c.log.deepest_overlap
    summary.notes += s.problem.remarks()
    summary.warnings += s.problem.shapes.warnings
    if s.handed_over:
        summary.notes.append(
            f"Events crowded, or friction left no consistent forces, {s.handed_over} time(s). Time-stepping took over "
            f"for {s.handed_time:.3g} s in all from t = {s.first_handed:.3g}, at first order and with steps of up to "
            f"{s.handed_step:.2g} s."
        )
    if gain > 1e-3 * summary.energy_scale:
        summary.notes.append(
            f"Contact gave the mechanism {gain:.2g} J between two rows. A bounce with friction can do that, and so can "
            "the undoing of an overlap."
        )
    if (overlap := c.log.deepest_overlap) > SUSPECT_OVERLAP * c.length:
        summary.warnings.append(f"Shapes overlapped by {overlap:.2g} m. Check the starting pose, or make dt smaller.")
