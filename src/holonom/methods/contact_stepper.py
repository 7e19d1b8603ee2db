"""The records of the methods for contact, and how their forces reach the rows of a result."""

from typing import cast

import numpy as np

from holonom.codegen.kernels import call, compiled, fill, kernel
from holonom.codegen.structs import Code, Floats, Function, Ints, invoke
from holonom.contact.contacts import Contacts
from holonom.contact.curvature import Curvature
from holonom.contact.problem import ContactProblem
from holonom.methods.split_impacts import SplitImpact
from holonom.methods.stepper import Stepper, StepSettings

MOREAU, ANTICIPATING, STEWART_TRINKLE, ANITESCU_POTRA = range(4)


class ContactStepper(Stepper):
    """`show(t, y)` hands the equations the contact forces that a row at that state should have.

    `forget(t, y)` begins a new run at that state, from compiled code. It clears all that the last run left in the
    arrays and the records that the subclass adds to `Stepper`, such as the warm start. The caller puts back the rest.
    """

    show: Code
    forget: Code  # or 0, and then the caller puts back all of the stepper's memory, which takes longer
    contacts: Contacts
    handed_over: int  # how often events gave way to time-stepping
    handed_time: float  # and for how long in all, in s
    first_handed: float  # when that first was, in s
    handed_step: float  # the longest step that it took, in s

    problem = cast(ContactProblem, None)

    def start(self, t: float, y: np.ndarray, settings: StepSettings) -> None:
        self.problem.reset()
        self.handed_over = 0
        self.handed_time = self.first_handed = self.handed_step = 0.0
        super().start(t, y, settings)

    def observing(self, columns: Function) -> Function:
        system = self.problem.system
        gaps = self.problem.gaps if columns in system.gap_observers else system.no_columns
        return Observer(code=compiled(observe), stepper=self, gaps=gaps, columns=columns)


class TimeStepper(ContactStepper):
    advance: Code  # takes y through the step `h`, in place
    scheme: int  # MOREAU, ANTICIPATING, STEWART_TRINKLE or ANITESCU_POTRA
    at_midpoint: int  # whether the forces and contacts are taken there, and not at the step's start
    bounced: int  # whether this step began with Poisson's impact
    does_work: int  # whether the model has drives or dampers
    rate: Floats  # (states,) y' with no contact
    trial: Floats  # (states,) a state within the step
    curvature: Curvature
    split: SplitImpact
    is_retaken: int  # whether this step is taken again
    strikes_first: int  # if so, whether it begins with impacts that no step before could foresee
    struck_speed: Floats  # (nodes,) and then the speed that the blow gave each one's shapes, in m/s
    waits: Ints  # (contacts,) whether it is open, and left out of the present round
    free_change: Floats  # (contacts, 3) what the step's forces alone do to a contact's velocity, in m/s
    total_impulse: Floats  # (contacts, 3) over the rounds of a step, in N s
    approach: Floats  # (contacts, 3) the velocity before Poisson's impact, or before the first round, in m/s
    mean_forces: Floats  # of the last step, laid out as `Forces.inputs`
    first_forces: Floats  # the share in those of the impacts that it began with


class Observer(Function):
    """Writes a row of the result, with the contact forces in the equations for just that long."""

    stepper: ContactStepper
    gaps: Function  # adds those of the named pairs to the forces
    columns: Function


@kernel
def observe(o: Observer, t: float, y: Floats, out: Floats) -> int:
    forces = o.stepper.contacts.forces
    invoke(o.stepper.show, o.stepper, t, y, out)
    call(o.gaps, t, y, forces.inputs)
    call(o.columns, t, y, out)
    fill(forces.inputs, forces.size)
    return 0
