"""The shapes of one robot that overlap where a run starts are left out of both its hard and its compliant contact."""

import numpy as np

from holonom.contact.compliant import CompliantContact
from holonom.contact.problem import ContactProblem
from holonom.methods.contact_stepper import ContactStepper
from holonom.methods.stepper import Stepper
from holonom.system.system import System


def compliant_contact(system: System) -> CompliantContact | None:
    compliance = system.extras.compliance
    return compliance if isinstance(compliance, CompliantContact) else None


class Overlaps:
    def __init__(self, system: System, stepper: Stepper) -> None:
        self._system = system
        hard = stepper.problem if isinstance(stepper, ContactStepper) else None
        self._contacts: list[ContactProblem | CompliantContact] = [x for x in (hard, compliant_contact(system)) if x]

    def start_at(self, y: np.ndarray) -> None:
        for contact in self._contacts:
            contact.start_at(self._system.to_cartesian(y))

    @property
    def start_frames(self) -> np.ndarray:
        """The nodes' frames that decided what is left out. Without a robot there are none."""
        return max((contact.start_frames for contact in self._contacts), key=len, default=np.zeros(0))

    def start_at_frames(self, frames: np.ndarray) -> None:
        for contact in self._contacts if len(frames) else ():
            contact.start_at_frames(frames.astype(float).reshape(12 * self._system.assembled.mechanism.node_count))

    def notes(self) -> list[str]:
        return [note for contact in self._contacts for note in contact.left_out_notes()]
