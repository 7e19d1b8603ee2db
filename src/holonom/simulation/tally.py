"""`Tally`: the energy balance and the drift of a run, gathered from the audit entries of its rows."""

import numpy as np

from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.structs import Floats, Function, shifted
from holonom.system.rows import (
    AUDIT_SIZE,
    DAMPER_WORK,
    DRIVE_WORK,
    FRICTION_WORK,
    IMPACT_WORK,
    KINETIC_ENERGY,
    POSITION_DRIFT,
    TOTAL_ENERGY,
    VELOCITY_DRIFT,
)


class Tally(Function):
    """Over the rows so far of one run, which may be one of several lanes. Energies and work are in J."""

    lanes: int  # the distance between a row's entries
    row_width: int  # the distance between rows
    new_rows: int  # the rows that the next call takes in
    rows: int  # taken in so far. Set it to 0 to begin another run
    first_energy: float
    energy: float  # at the last row, and so for the next four
    drive_work: float
    damper_work: float
    impact_work: float
    friction_work: float
    energy_error: float  # the largest |E − E₀ − W|, where W is the sum of those four
    largest_term: float  # of the kinetic energy and the sizes of those four
    lowest_potential: float
    highest_potential: float
    contact_gain: float  # the most work that contact did between two rows
    position_drift: float  # the largest, in m
    velocity_drift: float  # the largest, in m/s


def new_tally(row_width: int, lanes: int = 1) -> Tally:
    return Tally(code=compiled(tally_rows), row_width=row_width, lanes=lanes)


def add_block(tally: Tally, rows: np.ndarray) -> None:
    """Take in whole rows of a single run, which lie one after another in memory."""
    tally.new_rows = len(rows)
    tally(0.0, rows[0, -AUDIT_SIZE - 1 :])


@kernel
def larger(a: float, b: float) -> float:
    """max(a, b), or NaN if either is, so that a broken row can't pass the audit."""
    return b if b > a or b != b else a


@kernel
def energy_scale(tally: Tally) -> float:
    """The energy in play: the largest of the kinetic energy, the work done, and the range of the potential."""
    return max(tally.largest_term, tally.highest_potential - tally.lowest_potential)


@kernel
def tally_rows(tally: Tally, _t: float, audit: Floats, _out: Floats) -> int:
    """Take in `new_rows` rows. `audit` starts at the first one's first audit entry."""
    if tally.rows == 0:
        begin_tally(tally, audit)
    for row in range(tally.new_rows):
        tally_row(tally, shifted(audit, row * tally.row_width))
    tally.rows += tally.new_rows
    return 0


@kernel
def begin_tally(tally: Tally, audit: Floats) -> None:
    tally.first_energy = audit[TOTAL_ENERGY * tally.lanes]
    tally.impact_work = tally.friction_work = tally.contact_gain = 0.0
    tally.energy_error = tally.largest_term = tally.position_drift = tally.velocity_drift = 0.0
    tally.lowest_potential = np.inf
    tally.highest_potential = -np.inf


@kernel
def tally_row(tally: Tally, audit: Floats) -> None:
    """The balance is E − E₀ = W_drives + W_dampers + W_impacts + W_friction."""
    lanes = tally.lanes
    energy, kinetic = audit[TOTAL_ENERGY * lanes], audit[KINETIC_ENERGY * lanes]
    drives, dampers = audit[DRIVE_WORK * lanes], audit[DAMPER_WORK * lanes]
    impacts, friction = audit[IMPACT_WORK * lanes], audit[FRICTION_WORK * lanes]
    contact = impacts + friction
    imbalance = energy - tally.first_energy - drives - dampers - contact
    tally.energy_error = larger(tally.energy_error, abs(imbalance))
    tally.contact_gain = max(tally.contact_gain, contact - (tally.impact_work + tally.friction_work))
    tally.largest_term = max(tally.largest_term, max(kinetic, abs(drives), abs(dampers), abs(impacts), abs(friction)))
    tally.lowest_potential = min(tally.lowest_potential, energy - kinetic)
    tally.highest_potential = max(tally.highest_potential, energy - kinetic)
    tally.position_drift = larger(tally.position_drift, abs(audit[POSITION_DRIFT * lanes]))
    tally.velocity_drift = larger(tally.velocity_drift, abs(audit[VELOCITY_DRIFT * lanes]))
    tally.energy = energy
    tally.drive_work = drives
    tally.damper_work = dampers
    tally.impact_work = impacts
    tally.friction_work = friction
