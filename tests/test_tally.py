"""The audit of energy and drift, against the same sums in NumPy."""

import numpy as np
import pytest

from holonom.simulation.tally import add_block, energy_scale, new_tally
from holonom.system.rows import AUDIT_SIZE, DAMPER_WORK, POSITION_DRIFT


@pytest.mark.parametrize("lanes", [1, 4])
def test_each_lane_has_its_own_balance_however_the_rows_are_cut(lanes):
    rows = np.random.default_rng(lanes).normal(size=(30, AUDIT_SIZE, lanes))
    tally = new_tally(AUDIT_SIZE * lanes, lanes)
    for lane in range(lanes):
        tally.rows = 0
        for block in np.split(rows, [1, 12]):
            tally.new_rows = len(block)
            tally(0.0, block.ravel()[lane:])
        energy, kinetic, drift, _, *works = rows[:, :, lane].T
        assert tally.energy_error == pytest.approx(np.abs(energy - energy[0] - sum(works)).max())
        assert tally.position_drift == np.abs(drift).max()
        assert tally.contact_gain == np.diff(works[2] + works[3], prepend=0.0).max()
        assert energy_scale(tally) == max(kinetic.max(), np.abs(works).max(), np.ptp(energy - kinetic))


def test_one_broken_row_spoils_the_balance():
    rows = np.zeros((5, AUDIT_SIZE + 1))
    rows[2, [DAMPER_WORK, POSITION_DRIFT]] = np.nan
    tally = new_tally(rows.shape[1])
    add_block(tally, rows)
    assert np.isnan(tally.energy_error) and np.isnan(tally.position_drift)
