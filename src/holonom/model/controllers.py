"""Controllers as the user describes them."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from holonom.errors import InputError
from holonom.model import parts
from holonom.names import suggest
from holonom.parts.keys import Written
from holonom.parts.registry import scalar_joint_names

Law = Callable[..., object]  # f(t, state), which is called on numbers or on symbols
SAMPLES_PER_DELAY = 50  # of a continuous controller that has a delay
_LONGEST_DELAY = 1e6  # in periods


@dataclass(frozen=True)
class Controller:
    """`limits` holds a (low, high) for each joint."""

    law: Law
    joints: tuple[str, ...]
    period: float | None
    limits: tuple[tuple[float, float], ...]
    delay: float
    compile: bool

    @property
    def is_sampled(self) -> bool:
        return self.period is not None or self.delay > 0

    @property
    def timing(self) -> tuple[float, float]:
        """The period and the delay of its samples. Holding a sample delays it by half a period on average."""
        if self.period is not None:
            return self.period, self.delay
        return self.delay / SAMPLES_PER_DELAY, self.delay * (1 - 0.5 / SAMPLES_PER_DELAY)


def make_controller(
    where: str, law: Written, joints: Written, period: Written, limit: Written, delay: Written, compile: bool
) -> Controller:
    if not callable(law):
        raise InputError(f"{where}: its law must be a function f(t, state) that returns an effort for each joint.")
    names = as_names(getattr(law, "joints", ()) if joints is None else joints, f"{where}.joints")
    if not names or len(set(names)) < len(names):
        raise InputError(f'{where}.joints: name each joint that it drives once, as in joints=["pivot"].')
    if period is not None and not (_is_number(period) and 0 < period < math.inf):
        raise InputError(f"{where}.period: is {period!r}, but must be a time above zero. For 100 Hz, write 0.01.")
    if not (_is_number(delay) and 0 <= delay < _LONGEST_DELAY * (period or math.inf)):
        raise InputError(f"{where}.delay: is {delay!r}, but must be a time from zero to a million periods.")
    limits = tuple(effort_range(f"{where}.limit", entry) for entry in for_each(f"{where}.limit", limit, names))
    return Controller(law, names, period and float(period), limits, float(delay), bool(compile))


def as_names(given: Written, where: str) -> tuple[str, ...]:
    """One name, or several."""
    names = tuple(given) if hasattr(given, "__iter__") and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{where}: must be a name or a list of names, not {str(given)[:60]}.")
    return names


def for_each(where: str, value: Written, names: Sequence[str]) -> list[Written]:
    """One value for all the names, or a dictionary by name."""
    if not isinstance(value, Mapping):
        return [value] * len(names)
    if set(value) != set(names):
        raise InputError(f"{where}: give one value for all, or a dictionary with just the keys {', '.join(names)}.")
    return [value[name] for name in names]


def effort_range(where: str, limit: Written) -> tuple[float, float]:
    pair = (-math.inf, math.inf) if limit is None else (-limit, limit) if _is_number(limit) else limit
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(_is_number, pair)) and pair[0] <= pair[1]):
        raise InputError(f"{where}: is {limit!r}. Give the largest effort, a pair (low, high), or either by joint.")
    return float(pair[0]), float(pair[1])


def check_drivable(where: str, joints: Mapping[str, parts.Joint], names: Sequence[str]) -> None:
    for name in names:
        check_scalar(where, joints, name)
        if names.count(name) > 1:
            raise InputError(f"{where}: {name} is named twice. Name it once.")
        if joints[name].motion is not None:
            raise InputError(f"{where}: {name} has a prescribed motion, so an effort can't move it. Remove its motion.")


def check_scalar(where: str, joints: Mapping[str, parts.Joint], name: str) -> None:
    if not isinstance(name, str) or name not in joints:
        raise InputError(f'{where}: there is no joint "{name}". {suggest(name, joints)}')
    if not joints[name].has_position:
        raise InputError(f"{where}: {name} has no one position. Name a {scalar_joint_names()} joint.")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
