"""The methods by name."""

from collections.abc import Callable

import numpy as np

from holonom.errors import InputError
from holonom.methods.bdf import BDF_METHODS
from holonom.methods.explicit import EXPLICIT_METHODS
from holonom.methods.geometric import GEOMETRIC_METHODS
from holonom.methods.newmark import NEWMARK_METHODS
from holonom.methods.position_based import POSITION_BASED_METHODS
from holonom.methods.radau import RADAU
from holonom.methods.stepper import Method
from holonom.model.names import listing, suggest
from holonom.system.analysis import Analysis

_ALL = (*EXPLICIT_METHODS, *BDF_METHODS, RADAU, *NEWMARK_METHODS, *GEOMETRIC_METHODS, *POSITION_BASED_METHODS)
METHODS = {method.name: method for method in _ALL}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f'method: there is no method "{name}". {suggest(name, ["auto", *METHODS])}')
    return METHODS[name]


def _with_armature(analysis: Analysis) -> list[str]:
    return [e.path for e in analysis.mechanism.elements if e.law == "joint" and e.data.get("armature")]


def _massless(analysis: Analysis) -> list[str]:
    weak = (analysis.mechanism.elements[i] for i in np.flatnonzero(analysis.cartesian.weights.deficient))
    return [e.path for e in weak if not e.data["mass"] or np.linalg.matrix_rank(e.data["inertia"], rtol=1e-6) < 2]


_FEATURES: dict[str, Callable[[Analysis], list[str]]] = {"armature": _with_armature, "massless bodies": _massless}


def check_honoured(method: Method, analysis: Analysis) -> None:
    for feature in method.lacks:
        if parts := _FEATURES[feature](analysis):
            able = ", ".join(name for name, other in METHODS.items() if feature not in other.lacks)
            raise InputError(f"{method.name} can't honour {feature}, which {listing(parts)} has. Use one of: {able}.")
