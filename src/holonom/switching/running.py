"""`RunningSwitches`: the switches of one system as a run starts them, and what they have to tell the user."""

import math
from collections.abc import Mapping

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.structs import Function, invoke
from holonom.equations.switches import Switches
from holonom.names import listing
from holonom.switching.programs import ColumnSource, Inputs, SwitchPrograms
from holonom.switching.record import start_switches
from holonom.switching.sliding import WhileSliding, call_while_sliding

KINK = "has a kink"  # in the note that tells of one


class RunningSwitches:
    """Under error control the modes are frozen within a step, and `first_mode` is their index in the state.

    With None the steps are fixed, and the switches are only followed.
    """

    def __init__(
        self,
        switches: Switches,
        source: ColumnSource,
        inputs: Inputs,
        constraints: Mapping[str, float],
        state_size: int,
        controlled: int,
        first_mode: int | None,
    ) -> None:
        self.programs = SwitchPrograms(switches, source, inputs, constraints)
        self.record = self.programs.record(first_mode is not None, state_size)
        self.record.controlled = controlled
        self.record.first_mode = first_mode or 0

    @property
    def can_slide(self) -> bool:
        return bool(self.record.is_frozen and self.record.can_slide)

    def while_sliding(self, function: Function) -> Function:
        """The same function of a state, called with the sides of the sliding switches solved for."""
        if not self.can_slide:
            return function
        return WhileSliding(code=compiled(call_while_sliding), switching=self.record, function=function)

    def sliding_rate(self, rate: Function) -> Function:
        """The rate that a stepper should integrate, given that of the equations."""
        self.record.rate = rate
        return self.while_sliding(rate)

    def prepare(self, tol: float | None, time_scale: float) -> None:
        w = self.record
        w.tol = tol or 0.0
        w.time_scale = time_scale
        w.pace = 1 / time_scale
        w.kinks[:] = w.findings = 0
        w.hidden_at[:] = math.nan

    def begin(self, t: float, y: np.ndarray, tol: float | None, time_scale: float) -> None:
        """Start a run."""
        self.prepare(tol, time_scale)
        self.choose_afresh(t, y)

    def choose_afresh(self, t: float, y: np.ndarray) -> None:
        """The state was set from outside. Its modes are written into it."""
        invoke(compiled(start_switches), self.record, t, y, y)

    def has_news(self) -> bool:
        """Whether a first kink has come, or a step has first hidden something, since this was last asked."""
        findings, self.record.findings = self.record.findings, 0
        return findings > 0

    def notes(self, way: float = 1.0) -> list[str]:
        """About the kinks in motions and equations."""
        w, said = self.record, []
        for k, path in enumerate(self.programs.constraints):
            if w.kinks[k]:
                others = f", and {w.kinks[k] - 1:,} more after that" if w.kinks[k] > 1 else ""
                said.append(
                    f"{path} {KINK} at t = {way * w.first_kink[k]:.6g}{others}. The speeds jump there as in an "
                    "impact, whose impulse the effort and the reactions don't show. To see it, round the corner off."
                )
        return said

    def warnings(self, dt: float | None, way: float = 1.0) -> list[str]:
        """About what fixed steps hid."""
        w, programs = self.record, self.programs
        owners = [switch.owners[0] for switch in programs.switches.switches] + [x.owner for x in programs.pulses]
        said = []
        # To pass several of a table's knots hides nothing. What lies between them is judged as a pulse.
        w.hidden_at[[k for k, switch in enumerate(programs.switches.switches) if switch.steepest is not None]] = (
            math.nan
        )
        for hidden, what in ((slice(w.count), "a switch came and went"), (slice(w.count, None), "a pulse rose")):
            times = w.hidden_at[hidden]
            if not np.isnan(times).all():
                names = dict.fromkeys(name for name, t in zip(owners[hidden], times, strict=True) if not np.isnan(t))
                said.append(
                    f"In {listing(names)}, {what} within one step, first near t = {way * np.nanmin(times):.6g}. "
                    f"Steps of {dt:g} s may miss it. Make dt smaller, or leave it out so that the error is controlled."
                )
        return said

    def about_the_jump(self) -> str:
        w = self.record
        path = list(self.programs.constraints)[w.culprit]
        return (
            f"{path}: jumps by {w.jump:.3g} at t = {w.jump_time:.6g}, which no force could bring about. "
            "Make it continuous, with smoothstep for instance."
        )
