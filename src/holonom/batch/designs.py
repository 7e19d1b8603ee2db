"""The values of a sweep: lists, grids and random samples."""

import math
from collections.abc import Mapping

import numpy as np

from holonom import limits
from holonom.batch.plan import check_paths
from holonom.errors import InputError
from holonom.simulation.arguments import finite_values, number_of, whole_number


class Design(dict[str, np.ndarray]):
    """Values by name, in SI. It keeps those that were `written` as text, so that a sweep can check their units."""

    def __init__(self, values: Mapping[str, np.ndarray], written: Mapping[str, object]) -> None:
        super().__init__(values)
        self.written = texts_of(written)


def texts_of(values: Mapping[str, object]) -> dict[str, list[str]]:
    """The values that are text, by the path that each is for."""
    found = dict(values.written) if isinstance(values, Design) else {}
    for name, given in values.items():
        entries = given if isinstance(given, list | tuple) else [given]
        if texts := [entry for entry in entries if isinstance(entry, str)]:
            found[name] = texts
    return found


def grid(values: Mapping[str, object]) -> dict[str, np.ndarray]:
    """Every combination of these lists. The last name changes fastest."""
    lists = {name: _listed(name, given) for name, given in _entries(values)}
    if (count := math.prod(map(len, lists.values()))) > limits.RUNS:
        raise InputError(
            f"The grid has {count:.3g} runs, and the limit is {limits.RUNS:.0e}. Take random samples of it."
        )
    places = np.indices([len(given) for given in lists.values()], np.int32).reshape(len(lists), -1)
    return Design({name: given[place] for (name, given), place in zip(lists.items(), places, strict=True)}, values)


def samples(ranges: Mapping[str, object], count: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Random values: uniform in a (low, high), or from a SciPy distribution such as `scipy.stats.norm(1, 0.01)`."""
    count, seed = whole_number("count", count, 1, limits.RUNS), whole_number("seed", seed, 0, 2**63)
    return Design(draw(ranges, count, np.random.default_rng(seed)), ranges)


def draw(ranges: Mapping[str, object], count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    found = {}
    for name, given in _entries(ranges):
        if hasattr(given, "rvs"):
            found[name] = finite_values(name, given.rvs(size=count, random_state=rng))
        elif (ends := _listed(name, given)).shape == (2,) and ends[0] <= ends[1]:
            found[name] = rng.uniform(ends[0], ends[1], count)
        else:
            raise InputError(f"{name}: give a range as (low, high), or a SciPy distribution.")
    return found


def as_table(values: Mapping[str, object]) -> tuple[list[str], np.ndarray]:
    """The paths, and a row of their values for each run. A list of vectors varies each entry."""
    lists = {name: _listed(name, given) for name, given in _entries(values)}
    count = max(map(len, lists.values()))
    if odd := [name for name, given in lists.items() if len(given) not in (1, count)]:
        raise InputError(
            f"{odd[0]} has {len(lists[odd[0]])} values, and another has {count}. Lists are taken side by side, a value "
            "of each for a run. For every combination, use holonom.grid(...), or leave out --zip."
        )
    columns: dict[str, np.ndarray] = {}
    for name, given in lists.items():
        columns |= {name: given} if given.ndim == 1 else {f"{name}.{k}": entry for k, entry in enumerate(given.T)}
    return list(columns), np.column_stack([np.broadcast_to(given, count) for given in columns.values()])


def _entries(values: object) -> list[tuple[str, object]]:
    if not hasattr(values, "items") or not len(entries := list(values.items())):
        raise InputError('Give the values to go through by name, as in {"L": [0.5, 1, 2]}.')
    check_paths([name for name, _ in entries])
    return entries


def _listed(name: str, given: object) -> np.ndarray:
    if isinstance(given, range) and len(given[: limits.RUNS + 1]) > limits.RUNS:
        raise InputError(f"{name}: has more than {limits.RUNS:.0e} values. Give fewer.")
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list | tuple):
        given = [number_of(name, entry) if isinstance(entry, str) else entry for entry in given]
    nested = isinstance(given, list | tuple) and len(given) > 0 and hasattr(given[0], "__len__")
    array = finite_values(name, given, 2 if nested or getattr(given, "ndim", 1) == 2 else 1)
    if not array.size:
        raise InputError(f"{name}: has no values. Give at least one.")
    return array
