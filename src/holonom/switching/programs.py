"""The functions of a model's switches as compiled code, and the `Switching` record that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.codegen.intervals import Interval, enclose, magnitude
from holonom.codegen.kernels import compiled
from holonom.codegen.lookup_calls import search
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, Reader, Store, column, entries
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Scalar
from holonom.equations.switches import Pulse, Switches
from holonom.switching import ahead, choosing
from holonom.switching.record import DETAILS, Switching

_SWEEP_OF_A_MARK = 2.0  # so that a step may pass one of a table's marks, and not two


@dataclass
class ColumnSource:
    """How the columns that the switches use are read from a state."""

    names: Sequence[str]
    is_position: Sequence[bool]  # whether forces act only on its second derivative
    typical: Sequence[float]  # a size, in its own unit, by which its rounding is judged
    held: Function  # (t, y) to the columns, their rates and their second rates, with the speeds held
    moving: Function  # (t, y and y' end to end) to the same, with the speeds changing


class Inputs(NamedTuple):
    """Where the switches read the numbers of a run."""

    values: np.ndarray
    parameters: Mapping[str, int]  # the index of each
    clock: int | None = None  # the index of how far the run's own time is ahead of the stepper's, in s

    @classmethod
    def fixed(cls, parameters: Mapping[str, float]) -> "Inputs":
        return cls(np.array(list(parameters.values()), float), {name: k for k, name in enumerate(parameters)})


class SwitchPrograms:
    """`constraints` are the paths of the keys that are held at a value, each with a typical size."""

    def __init__(
        self, switches: Switches, source: ColumnSource, inputs: Inputs, constraints: Mapping[str, float]
    ) -> None:
        self.switches, self.source, self.constraints = switches, source, constraints
        self._positions = {name for name, is_so in zip(source.names, source.is_position, strict=True) if is_so}
        # A speed is taken as constant ahead of a step, so a pulse of speeds alone can't be foreseen.
        self.pulses, self._waves = (
            [x for x in found if not x.columns or x.columns & self._positions]
            for found in (switches.pulses.values(), switches.waves)
        )

        self._reader = reader = Reader(1)
        count = len(source.names)
        self.first_mode = 3 * count
        self.span_start = self.first_mode + switches.mode_count
        readings = [reader.read(Place("y", k)) for k in range(self.span_start + 2)]
        self._values, self._rates, self._second_rates = (readings[k * count : (k + 1) * count] for k in range(3))
        self._t = reader.read(Place("t", 0))
        self._end, self._window = readings[self.span_start :]

        self._named = dict(zip(source.names, self._values, strict=True)) | {"t": self._t}
        if inputs.clock is not None:
            self._named["t"] = self._t + reader.read(Place("inputs", inputs.clock))
        self._modes = readings[self.first_mode :]
        self.inputs = inputs
        self._functions = self._on_readings([switch.function for switch in switches.switches])

    def degree(self, columns: frozenset[str]) -> int:
        if not columns:
            return 0
        return 2 if columns <= self._positions else 1

    def record(self, is_frozen: bool, state_size: int) -> Switching:
        """The caller adds what it knows of the equations."""
        listed, count = self.switches.switches, len(self.switches.switches)
        w = Switching(count=count, is_frozen=is_frozen, state_size=state_size, pulses=len(self.pulses))
        w.pulses_on_state = sum(bool(pulse.columns) for pulse in self.pulses)
        w.is_staircase = np.array([switch.is_staircase for switch in listed])
        w.jumps = np.array([switch.jumps for switch in listed])
        w.degree = np.array([self.degree(switch.columns) for switch in listed])
        w.order = w.degree.copy()
        waves = self._waves if is_frozen else []
        w.waves = len(waves)
        groups: dict[object, int] = {}
        kinds = [(x.owners[0], x.columns, x.steepest is None) for x in listed]
        w.group = np.array([groups.setdefault(kind, i) for i, kind in enumerate(kinds)])
        w.on_state = int(np.count_nonzero(w.degree))
        w.can_slide = int(np.count_nonzero(w.degree * w.jumps))

        w.columns, w.column_rates = self.source.held, self.source.moving
        if not is_frozen:
            self._leave_out_knots()
        w.functions = self._compile(self._functions)
        w.describe = self._compile(self._details())
        w.bound = self._compile(self._bounds(self.pulses + waves, is_frozen))
        if is_frozen:
            w.look_ahead = compiled(ahead.look_ahead)
            if count:
                w.choose = compiled(choosing.choose)
            if w.on_state:
                w.measure = compiled(choosing.measure)
        else:
            w.follow = compiled(ahead.follow)

        w.readings = np.zeros(self.span_start + 2)
        w.modes, w.span = w.readings[self.first_mode :], w.readings[self.span_start :]
        w.held = len(self.constraints)
        w.held_size = np.array(list(self.constraints.values()))
        w.is_on_speeds = np.array([self.degree(self.switches.frozen[path].columns) == 1 for path in self.constraints])
        sizes = {
            **dict.fromkeys(("u", "u_before", "status", "low", "high", "surface", "slack", "drift"), count),
            **dict.fromkeys(("crossed", "is_near", "is_candidate", "turns"), count),
            **dict.fromkeys(("slider", "approach"), w.can_slide),
            **dict.fromkeys(("matrix", "factors"), w.can_slide**2 if is_frozen else 0),
            **dict.fromkeys(("kinks", "first_kink"), w.held),
            "state_and_rate": 2 * state_size,
            "other_rate": state_size,
            "details": DETAILS * count + 2 * w.held,
            "bounds": 2 * count + w.pulses + w.waves,
            "held_before": 2 * w.held,
            "hidden_at": count + w.pulses,
        }
        for name, size in sizes.items():
            setattr(w, name, np.zeros(size))
        return w

    def _leave_out_knots(self) -> None:
        """A fixed step need not follow a table's knots, unless they are a motion's kinks or a switch reads them."""
        listed = self.switches.switches
        readers = column([*(x.function for x in listed), *(x.argument for x in self.pulses)])
        for k, switch in enumerate(listed):
            is_read = ca.depends_on(readers, switch.modes[0]) or not self.constraints.keys().isdisjoint(switch.owners)
            if switch.steepest is not None and not is_read:
                self._functions[k] = 0.5

    def _on_readings(self, values: Sequence[Scalar]) -> list[Scalar]:
        def lookup(name: str) -> Scalar:
            if name not in self._named:
                self._named[name] = self._reader.read(Place("inputs", self.inputs.parameters[name]))
            return self._named[name]

        return self.switches.substituted(values, lookup, self._modes.__getitem__)

    def _compile(self, values: Sequence[Scalar]) -> Function:
        stages = self._reader.block([Store(value, Place("out", k)) for k, value in enumerate(values)])
        return Compiled(stages).bind(np.zeros(0), self.inputs.values)

    def _rate(self, values: Sequence[Scalar], through_positions: bool = False) -> list[Scalar]:
        """The whole rate, or just what time and the columns of positions add to it."""
        if not values:
            return []
        kept = [k for k, is_position in enumerate(self.source.is_position) if is_position or not through_positions]
        moving = [self._t, *(readings[k] for readings in (self._values, self._rates) for k in kept)]
        rates = [1.0, *(readings[k] for readings in (self._rates, self._second_rates) for k in kept)]
        return entries(ca.jtimes(column(values), column(moving), column(rates)))

    def _details(self) -> list[Scalar]:
        first = self._rate(self._functions)
        by_positions = self._rate(self._functions, through_positions=True)
        second = self._rate(by_positions, through_positions=True)
        sizes = [ca.fabs(value) + typical for value, typical in zip(self._values, self.source.typical, strict=True)]
        slopes = ca.jacobian(column(self._functions), column([self._t, *self._values]))
        term_sizes = entries(ca.fabs(slopes) @ column([ca.fabs(self._t), *sizes])) if self._functions else []
        details = []
        for k, switch in enumerate(self.switches.switches):
            curving, moving = (second[k], by_positions[k]) if switch.columns & self._positions else (0.0, 0.0)
            details += [self._functions[k], first[k], curving, term_sizes[k], moving]
        keys = self._on_readings([self.switches.frozen[path].values[0] for path in self.constraints])
        return details + [x for pair in zip(keys, self._rate(keys), strict=True) for x in pair]

    def _bounds(self, pulses: Sequence[Pulse], is_frozen: bool) -> list[Scalar]:
        """Over the span from t to its end. The columns are taken to go on at their rates."""
        listed = self.switches.switches
        bounded = self._on_readings([x.function if x.steepest is None else x.steepest for x in listed])
        timed = [0.0 if x.columns else u for x, u in zip(listed, bounded, strict=True)]
        wanted = self._rate(timed) + self._on_readings([pulse.argument for pulse in pulses])
        moving = column([self._t, *self._values])
        ahead_of_t = ca.SX.sym("ahead")
        foreseen = ca.substitute(column(wanted), moving, moving + column([1.0, *self._rates]) * ahead_of_t)
        others = [symbol for symbol in ca.symvar(foreseen) if not ca.is_equal(symbol, ahead_of_t)]
        function = ca.Function("foreseen", [column([ahead_of_t, *others])], [ca.densify(foreseen)])
        found = enclose(function, [Interval(ca.SX(0), self._end - self._t), *map(Interval.point, others)])
        exponents = self._on_readings([pulse.exponent for pulse in pulses])
        sweeps = map(partial(self._sweep, is_frozen), pulses, found[len(timed) :], exponents)
        return [*(end for slope in found[: len(timed)] for end in slope), *sweeps]

    def _sweep(self, is_frozen: bool, pulse: Pulse, argument: Interval, exponent: Scalar) -> Scalar:
        if pulse.marks is not None:
            marks = pulse.marks.details if is_frozen else pulse.marks.flanks
            return _SWEEP_OF_A_MARK * (search(marks, argument.high) - search(marks, argument.low))
        if pulse.scale == "linear":
            return argument.high - argument.low
        if pulse.scale == "logarithmic":
            ends = [exponent * ca.log(size + 1e-300) for size in magnitude(argument)]
            # A reciprocal has no natural size, so all of its range counts. A power of more than 1 fades to nothing.
            low, high = (ca.if_else(exponent < 0, end, ca.fmax(end, -self._window)) for end in ends)
            return ca.fabs(high - low)
        low, high = (ca.fmin(ca.fmax(end, -self._window), self._window) for end in argument)
        return high - low
