"""`InTurn`: a sweep's runs under a method that has no lanes, one after another in compiled code."""

import numpy as np

from holonom.batch import lane_kernels as kernels
from holonom.batch.lanes import MOST_CONTROLLED_STEPS, Batched
from holonom.batch.prepared import Prepared
from holonom.codegen.kernels import compiled, kernel
from holonom.codegen.structs import Floats, Function
from holonom.collision.pair_records import LeftOut
from holonom.contact.log import Log
from holonom.linalg.saddle import ACCURATE
from holonom.linalg.saddle_kernels import REGULARIZATION, SaddleData
from holonom.methods.contact_stepper import ContactStepper
from holonom.simulation.audit import SUSPECT_OVERLAP
from holonom.simulation.driver_data import DriverData
from holonom.simulation.overlaps import compliant_contact
from holonom.simulation.tally import new_tally


class _Findings(Function):
    """Returns 1 if the run that has just ended has more to tell than the model's own, which is left to `simulate`."""

    driver: DriverData
    saddle: SaddleData
    most_shortfall: float
    log: Log
    most_overlap: float  # in m
    left_out: LeftOut
    own_left_out: int  # the pairs that are left out at the model's own start
    compliant_left_out: LeftOut  # the same two, of compliant contact
    own_compliant_left_out: int


@kernel
def has_findings(f: _Findings, _t: float, _y: Floats, _out: Floats) -> int:
    found = f.saddle.shortfall > f.most_shortfall or f.log.unconverged > 0
    found |= f.log.deepest_overlap > f.most_overlap or f.left_out.count != f.own_left_out
    found |= f.compliant_left_out.count != f.own_compliant_left_out
    for i in range(f.driver.watched):
        found |= not np.isnan(f.driver.unresolved[i])
    return 1 if found else 0


class InTurn(Batched):
    """One thread's memory."""

    def __init__(self, prepared: Prepared, columns: int) -> None:
        self._prepared, self.watched = prepared, prepared.driver.events
        data, stepper = prepared.driver.data, prepared.stepper
        batch = kernels.Batch(code=compiled(kernels.run_batch), driver=data, lanes=1, columns=columns)
        batch.is_in_turn = 1
        batch.begin = prepared.begin
        batch.findings = _findings(prepared)
        batch.tally = new_tally(data.width)
        batch.size = stepper.flow.size
        batch.slots = prepared.variation.slots
        batch.budget = 100
        batch.most_steps = 2**62 if stepper.dt else MOST_CONTROLLED_STEPS
        self._most_budget = prepared.driver.most_per_call * 100
        self._batch = prepared.copy_of(batch)

    def explain(self, report: np.ndarray) -> str:
        return self._prepared.failure_of(*report[[kernels.STATUS, kernels.END, kernels.STEP, kernels.CULPRIT]])


def _findings(prepared: Prepared) -> _Findings:
    saddle, stepper = prepared.system.equations.saddle, prepared.stepper
    f = _Findings(code=compiled(has_findings), driver=prepared.driver.data, saddle=saddle.data)
    f.most_shortfall = ACCURATE if saddle.regularization < REGULARIZATION else np.inf
    f.log, f.left_out = Log(), LeftOut()
    if isinstance(stepper, ContactStepper):
        f.log, f.left_out = stepper.contacts.log, stepper.contacts.search.scene.left_out
        f.most_overlap = SUSPECT_OVERLAP * stepper.contacts.length
        f.own_left_out = f.left_out.count
    compliance = compliant_contact(prepared.system)
    f.compliant_left_out = compliance.forces.search.scene.left_out if compliance else LeftOut()
    f.own_compliant_left_out = f.compliant_left_out.count
    return f
