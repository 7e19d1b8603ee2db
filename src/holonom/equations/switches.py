"""The switches of live keys: each `sign`, `abs`, `min`, `max`, `floor` and comparison, found on the graph.

A switch has a switching function u, and two modes that a run holds constant within a step:

    two-sided:  `above` is 1 where u > 0 and `below` is 1 where u < 0. Between them they slide, with above + below = 1
    staircase:  the first mode is floor(u). The knots of a linear table are one, whose mode is the piece

With the modes frozen every key is smooth, also somewhat beyond the crossing, so that a step may run past it and be cut
back. Functions that are multiples of each other share one switch: `sign(v)`, `abs(v)` and `v < 0` turn together.
"""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import casadi as ca

from holonom.codegen.graphs import apply, operations_in, walk
from holonom.codegen.lookup_calls import SEARCH
from holonom.codegen.lookups import Lookup, lookup_with
from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar
from holonom.equations.live import Traced
from holonom.equations.tables import stair_at
from holonom.model.curves import Marks, marks_of

MODES_PER_SWITCH = 2
_ONE = 0  # the number of the constant term in a linear form
_LONGEST_FORM = 16  # terms; a longer sum counts as one

_COMPARISONS = {ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE, ca.OP_NOT, ca.OP_AND, ca.OP_OR, ca.OP_IF_ELSE_ZERO}
_SIDED = {ca.OP_SIGN, ca.OP_FABS, ca.OP_FMIN, ca.OP_FMAX, ca.OP_COPYSIGN}
_STAIRS = {ca.OP_FLOOR, ca.OP_CEIL, ca.OP_FMOD, ca.OP_REMAINDER}
_POWERS = {ca.OP_POW, ca.OP_CONSTPOW}
# The functions that are real only on a domain, with its ends.
_DOMAINS = {
    **dict.fromkeys((ca.OP_SQRT, ca.OP_LOG, *_POWERS), (0.0, math.inf)),
    **dict.fromkeys((ca.OP_ASIN, ca.OP_ACOS, ca.OP_ATANH), (-1.0, 1.0)),
    ca.OP_ACOSH: (1.0, math.inf),
    ca.OP_LOG1P: (-1.0, math.inf),
}
_SATURATING = {ca.OP_EXP, ca.OP_EXPM1, ca.OP_TANH, ca.OP_ERF}
_WAVES = {ca.OP_SIN, ca.OP_COS, ca.OP_TAN}
_OF_INTEREST = _COMPARISONS | _SIDED | _STAIRS | _POWERS | _SATURATING | {ca.OP_ATAN, ca.OP_DIV, ca.OP_INV, ca.OP_CALL}


@dataclass
class Switch:
    function: Scalar  # u, of the names' symbols and of earlier switches' modes
    modes: tuple[Scalar, Scalar]
    is_staircase: bool
    columns: frozenset[str]  # that it depends on, also through modes. With none, it depends on time alone
    jumps: bool = False  # some key jumps at it. If none does they only have kinks, and it can't slide
    owners: list[str] = field(default_factory=list)  # the keys that use it
    steepest: Scalar = None  # for a table's knots: a function whose rate has the sign of u', and at least its size


class Pulse(NamedTuple):
    """A smooth function that can rise and fall between two samples, if its argument sweeps far in a step.

    How far is judged on the argument itself for a wave; within a window about zero for `exp` and `tanh`, which are flat
    outside it; and on its logarithm for a reciprocal, a power and `atan`. For a table it is the count of
    its `marks` that the argument passes.
    """

    scale: Literal["linear", "window", "logarithmic", "table"]
    argument: Scalar
    exponent: Scalar
    columns: frozenset[str]
    owner: str
    marks: Marks | None = None


class Frozen(NamedTuple):
    """A key's values with the modes frozen, as expressions of the names' symbols and the modes."""

    values: list[Scalar]
    columns: frozenset[str]
    is_switched: bool


@dataclass(frozen=True)
class _Node:
    frozen: Scalar
    written: Scalar
    form: dict[int, float]  # as a linear combination of numbered terms, to tell when two functions are the same
    timed: bool = False
    columns: frozenset[str] = frozenset()
    is_switched: bool = False
    is_truth: bool = False  # it is 0 or 1, or lies between them while sliding
    is_partial: bool = False  # it is NaN outside a domain
    waves: tuple[Pulse, ...] = ()  # the sines and cosines in it

    @property
    def varies(self) -> bool:
        return self.timed or bool(self.columns)

    @property
    def number(self) -> float | None:
        return self.form.get(_ONE, 0.0) if self.form.keys() <= {_ONE} else None


class Switches:
    """All the switches of a model. An inner one comes before those whose functions it is part of."""

    def __init__(self, parameters: Collection[str]) -> None:
        self.parameters = parameters
        self._symbols: dict[str | int, Scalar] = {}  # by a name, or by the index of a mode
        self._meanings: dict[int, str | int] = {}  # the other way round, by the symbol's hash
        self.switches: list[Switch] = []
        self.pulses: dict[Hashable, Pulse] = {}
        self.frozen: dict[str, Frozen] = {}  # by the key's path
        self._terms: dict[Hashable, int] = {"one": _ONE}
        self._known: dict[Hashable, tuple[Switch, float]] = {}  # with the leading coefficient of its function
        self._owner = ""
        self._smooth: list[tuple[str, Traced]] = []  # keys that have only waves, which matter if a switch can slide
        self._waves: dict[Hashable, Pulse] = {}

    @property
    def can_slide(self) -> bool:
        return any(switch.jumps and switch.columns for switch in self.switches)

    @property
    def waves(self) -> list[Pulse]:
        """The sines and cosines of all keys, if they could break a sliding switch loose."""
        if not self.can_slide:
            return []
        while self._smooth:
            self._walk(*self._smooth.pop())
        return list(self._waves.values())

    @property
    def mode_count(self) -> int:
        return MODES_PER_SWITCH * len(self.switches)

    def add(self, owner: str, traced: Traced, is_event: bool = False) -> None:
        """Take in a key. The crossings of an event are looked for, so its waves count as pulses."""
        operations = operations_in(traced.function)
        if not is_event and not operations & _OF_INTEREST:
            if operations & _WAVES:
                self._smooth.append((owner, traced))
            return
        results = self._walk(owner, traced)
        for node in results if is_event else ():
            self._watch_waves(node)
        columns = frozenset().union(*(node.columns for node in results))
        self.frozen[owner] = Frozen([node.frozen for node in results], columns, any(x.is_switched for x in results))

    def _walk(self, owner: str, traced: Traced) -> list[_Node]:
        self._owner = owner
        return walk(traced.function, [self._name(name) for name in traced.names], self._constant, self._operate)

    def substituted(
        self, values: Sequence[Scalar], lookup: Callable[[str], Scalar], mode: Callable[[int], Scalar]
    ) -> list[Scalar]:
        """The values in other terms: `lookup` gives each name, and `mode` the mode of each index."""
        if not values:
            return []
        stacked = column(values)
        used = ca.symvar(stacked)
        meanings = (self._meanings[symbol.element_hash()] for symbol in used)
        given = [lookup(meaning) if isinstance(meaning, str) else mode(meaning) for meaning in meanings]
        return entries(ca.Function("switched", [column(used)], [stacked])(column(given)))

    @property
    def columns(self) -> list[str]:
        """Those that the switches and the pulses depend on."""
        used = [switch.columns for switch in self.switches] + [x.columns for x in (*self.pulses.values(), *self.waves)]
        return sorted(frozenset().union(*used))

    def timing(self, lookup: Callable[[str], Scalar]) -> list[Scalar]:
        """The functions of the switches and the pulses that depend on time alone. `lookup` gives each parameter."""
        timed = [x.function for x in self.switches if not x.columns]
        timed += [x.argument for x in self.pulses.values() if not x.columns]
        return self.substituted(timed, lambda name: self._symbol(name) if name == "t" else lookup(name), self._symbol)

    def _symbol(self, meaning: str | int) -> Scalar:
        if meaning not in self._symbols:
            self._symbols[meaning] = symbol = ca.SX.sym("switched")
            self._meanings[symbol.element_hash()] = meaning
        return self._symbols[meaning]

    def _name(self, name: str) -> _Node:
        symbol = self._symbol(name)
        is_column = name != "t" and name not in self.parameters
        columns = frozenset([name]) if is_column else frozenset()
        return _Node(symbol, symbol, self._term(name), timed=name == "t", columns=columns)

    def _constant(self, number: float) -> _Node:
        value = ca.SX(number)
        return _Node(value, value, {_ONE: number} if number else {}, is_truth=number in (0, 1))

    def _term(self, key: Hashable) -> dict[int, float]:
        return {self._terms.setdefault(key, len(self._terms)): 1.0}

    def _operate(self, operation: int, arguments: Sequence[_Node]) -> _Node:
        plain = self._plain(operation, arguments)
        if not plain.varies:
            return plain
        if operation in _COMPARISONS:
            return self._compare(operation, arguments, plain)
        if operation in _SIDED:
            return self._choose_side(operation, arguments[0], arguments[-1], plain)
        if operation in _STAIRS:
            return self._climb(operation, arguments[0], arguments[-1], plain)
        if operation == SEARCH:
            return self._find_piece(arguments[0], arguments[1], plain)
        if operation in _DOMAINS:
            plain = self._within_domain(operation, arguments, plain)
        return self._note_pulse(operation, arguments, plain)

    def _plain(self, operation: int, arguments: Sequence[_Node]) -> _Node:
        """The operation itself, on the arguments as they are."""
        waves = {id(wave): wave for node in arguments for wave in node.waves}
        return _Node(
            apply(operation, [node.frozen for node in arguments]),
            apply(operation, [node.written for node in arguments]),
            self._form(operation, arguments),
            timed=any(node.timed for node in arguments),
            columns=frozenset().union(*(node.columns for node in arguments)),
            is_switched=any(node.is_switched for node in arguments),
            is_truth=operation in _COMPARISONS and operation != ca.OP_IF_ELSE_ZERO,
            is_partial=any(node.is_partial for node in arguments),
            waves=tuple(waves.values()),
        )

    def _form(self, operation: int, arguments: Sequence[_Node]) -> dict[int, float]:
        x, y = arguments[0], arguments[-1]
        parts: list[tuple[float, _Node]] = []
        if operation in (ca.OP_ADD, ca.OP_SUB):
            parts = [(1.0, x), (1.0 if operation == ca.OP_ADD else -1.0, y)]
        elif operation in (ca.OP_NEG, ca.OP_TWICE):
            parts = [(-1.0 if operation == ca.OP_NEG else 2.0, x)]
        elif operation == ca.OP_MUL and x.number is not None:
            parts = [(x.number, y)]
        elif operation in (ca.OP_MUL, ca.OP_DIV) and y.number:
            parts = [(y.number if operation == ca.OP_MUL else 1 / y.number, x)]
        form: dict[int, float] = {}
        for factor, node in parts:
            for term, coefficient in node.form.items():
                form[term] = form.get(term, 0.0) + factor * coefficient
        if parts and len(form) <= _LONGEST_FORM:
            return {term: coefficient for term, coefficient in form.items() if coefficient}
        return self._term((operation, *(_key(node.form) for node in arguments)))

    def _switch(self, u: _Node, is_staircase: bool, jumps: bool) -> tuple[Switch, bool]:
        """The switch of a function, and whether its own function has the opposite sign."""
        leading = 1.0 if is_staircase else u.form.get(max(u.form, default=_ONE), 1.0)
        key = (is_staircase, _key({term: coefficient / leading for term, coefficient in u.form.items()}))
        if key not in self._known:
            modes = (self._symbol(self.mode_count), self._symbol(self.mode_count + 1))
            switch = Switch(u.frozen, modes, is_staircase, u.columns)
            self.switches.append(switch)
            self._known[key] = (switch, leading)
            if u.columns:
                self._watch_waves(u)
        switch, first_leading = self._known[key]
        switch.jumps |= jumps
        if self._owner not in switch.owners:
            switch.owners.append(self._owner)
        return switch, (leading > 0) != (first_leading > 0)

    def _sides(self, u: _Node, jumps: bool) -> tuple[Scalar, Scalar]:
        """The weights of u > 0 and of u < 0."""
        if not u.varies or u.number is not None or math.isinf(u.form.get(_ONE, 0.0)):
            return u.frozen > 0, u.frozen < 0
        switch, is_opposite = self._switch(u, is_staircase=False, jumps=jumps)
        above, below = switch.modes
        return (below, above) if is_opposite else (above, below)

    def _truth(self, x: _Node) -> Scalar:
        return x.frozen if x.is_truth else sum(self._sides(x, jumps=True))

    def _compare(self, operation: int, arguments: Sequence[_Node], plain: _Node) -> _Node:
        x, y = arguments[0], arguments[-1]
        if operation == ca.OP_IF_ELSE_ZERO:
            if not x.varies:
                return plain
            # The condition may be what keeps the value within its domain. Beyond the crossing it then counts as zero.
            value = ca.if_else(ca.logic_or(x.written, y.frozen == y.frozen), y.frozen, 0) if y.is_partial else y.frozen
            weight = self._truth(x)
            return _switched(plain, ca.if_else(weight, weight * value, 0))
        if operation == ca.OP_NOT:
            return _switched(plain, 1 - self._truth(x))
        if operation in (ca.OP_AND, ca.OP_OR):
            first, second = self._truth(x), self._truth(y)
            return _switched(plain, first * second if operation == ca.OP_AND else first + second - first * second)
        above, below = self._sides(self._plain(ca.OP_SUB, [y, x]), jumps=True)
        values = {ca.OP_LT: above, ca.OP_LE: 1 - below, ca.OP_EQ: 1 - above - below, ca.OP_NE: above + below}
        return _switched(plain, values[operation])

    def _choose_side(self, operation: int, x: _Node, y: _Node, plain: _Node) -> _Node:
        if operation == ca.OP_COPYSIGN:
            size = self._operate(ca.OP_FABS, [x])
            return _switched(plain, size.frozen * (1 - 2 * self._sides(y, jumps=True)[1]))
        if operation in (ca.OP_SIGN, ca.OP_FABS):
            above, below = self._sides(x, jumps=operation == ca.OP_SIGN)
            return _switched(plain, above - below if operation == ca.OP_SIGN else (above - below) * x.frozen)
        if any(node.number is not None and math.isinf(node.number) for node in (x, y)):
            return plain
        above, below = self._sides(self._plain(ca.OP_SUB, [x, y]), jumps=False)
        share_of_x = above if operation == ca.OP_FMAX else below
        return _switched(plain, share_of_x * x.frozen + (1 - share_of_x) * y.frozen)

    def _climb(self, operation: int, x: _Node, y: _Node, plain: _Node) -> _Node:
        if operation == ca.OP_FLOOR:
            return _switched(plain, self._switch(x, is_staircase=True, jumps=True)[0].modes[0])
        if operation == ca.OP_CEIL:
            return _switched(plain, -self._operate(ca.OP_FLOOR, [self._plain(ca.OP_NEG, [x])]).frozen)
        ratio = self._plain(ca.OP_DIV, [x, y])
        if operation == ca.OP_REMAINDER:
            whole = self._operate(ca.OP_FLOOR, [self._plain(ca.OP_ADD, [ratio, self._constant(0.5)])]).frozen
        else:
            # C's fmod rounds the ratio towards zero.
            whole = self._operate(ca.OP_FLOOR, [ratio]).frozen + self._sides(ratio, jumps=True)[1]
        return _switched(plain, x.frozen - whole * y.frozen)

    def _find_piece(self, key: _Node, x: _Node, plain: _Node) -> _Node:
        pieces = lookup_with(key.number or 0.0)
        assert isinstance(pieces, Lookup)
        marks = marks_of(pieces)
        self._add_pulse(plain, Pulse("table", x.frozen, 1.0, x.columns, self._owner, marks))
        if not marks.has_corners:
            return plain
        switch, _ = self._switch(replace(plain, frozen=stair_at(marks.stairs, x.frozen)), True, jumps=False)
        switch.steepest = x.frozen / marks.narrowest
        return _switched(plain, switch.modes[0])

    def _within_domain(self, operation: int, arguments: Sequence[_Node], plain: _Node) -> _Node:
        """A frozen mode must not take `max(x, 0)^1.5` out of its domain: there the argument counts as written."""
        x, (first, last) = arguments[0], _DOMAINS[operation]
        if not x.is_switched:
            return replace(plain, is_partial=True)
        inside = ca.logic_and(x.frozen >= first, x.frozen <= last)
        safe = [ca.if_else(inside, x.frozen, x.written), *(node.frozen for node in arguments[1:])]
        return replace(plain, frozen=apply(operation, safe), is_partial=True)

    def _note_pulse(self, operation: int, arguments: Sequence[_Node], plain: _Node) -> _Node:
        x, y = arguments[0], arguments[-1]
        if operation in _WAVES:
            wave = self._waves.setdefault(_key(x.form), Pulse("linear", x.frozen, 1.0, x.columns, self._owner))
            return replace(plain, waves=(*plain.waves, wave._replace(owner=self._owner)))
        if operation in _SATURATING:
            self._add_pulse(x, Pulse("window", x.frozen, 1.0, x.columns, self._owner))
        elif operation in _POWERS and y.varies and not x.varies:
            self._add_pulse(plain, Pulse("window", y.frozen * ca.log(x.frozen), 1.0, y.columns, self._owner))
        elif operation == ca.OP_ATAN and not x.columns:
            self._add_pulse(plain, Pulse("window", ca.asinh(x.frozen), 1.0, x.columns, self._owner))
        elif operation in (ca.OP_DIV, ca.OP_INV) and y.timed and not y.columns:
            self._add_pulse(y, Pulse("logarithmic", y.frozen, -1.0, y.columns, self._owner))
        elif operation in _POWERS and not plain.columns and not y.varies and not 0 <= (y.number or -1) <= 8:
            self._add_pulse(plain, Pulse("logarithmic", x.frozen, y.frozen, x.columns, self._owner))
        return plain

    def _add_pulse(self, node: _Node, pulse: Pulse) -> None:
        self.pulses.setdefault((pulse.scale, _key(node.form)), pulse)

    def _watch_waves(self, node: _Node) -> None:
        for wave in node.waves:
            self.pulses.setdefault(wave.argument.element_hash(), wave)


def _key(form: dict[int, float]) -> Hashable:
    return tuple(sorted(form.items()))


def _switched(plain: _Node, frozen: Scalar) -> _Node:
    return replace(plain, frozen=frozen, is_switched=True)
