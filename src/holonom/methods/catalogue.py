"""The methods by name."""

from collections.abc import Callable

import numpy as np

from holonom.contact.problem import bouncing_parts
from holonom.errors import InputError
from holonom.methods.bdf import BDF_METHODS
from holonom.methods.event_driven import EVENT_DRIVEN
from holonom.methods.explicit import EXPLICIT_METHODS
from holonom.methods.geometric import GEOMETRIC_METHODS
from holonom.methods.method import Feature, Method
from holonom.methods.moreau_jean import MOREAU_JEAN
from holonom.methods.newmark import NEWMARK_METHODS
from holonom.methods.position_based import POSITION_BASED_METHODS
from holonom.methods.radau import RADAU
from holonom.methods.time_stepping import TIME_STEPPING_METHODS
from holonom.model.validation import contact_needs
from holonom.names import listing, suggest
from holonom.system.assembled import AssembledModel

_ALL = (*EXPLICIT_METHODS, *BDF_METHODS, RADAU, *NEWMARK_METHODS, *GEOMETRIC_METHODS, *POSITION_BASED_METHODS)
METHODS = {method.name: method for method in (*_ALL, *TIME_STEPPING_METHODS, MOREAU_JEAN, EVENT_DRIVEN)}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f'method: there is no method "{name}". {suggest(name, ["auto", *METHODS])}')
    return METHODS[name]


def _with_armature(assembled: AssembledModel) -> list[str]:
    return [e.path for e in assembled.mechanism.elements if e.is_joint and e.data.get("armature")]


def _with_bearings(assembled: AssembledModel) -> list[str]:
    return [e.path for e in assembled.mechanism.elements if e.is_joint and "bearing" in e.variant]


def _massless(assembled: AssembledModel) -> list[str]:
    weak = (assembled.mechanism.elements[i] for i in np.flatnonzero(assembled.cartesian.weights.deficient))
    return [e.path for e in weak if not e.data["mass"] or np.linalg.matrix_rank(e.data["inertia"], rtol=1e-6) < 2]


_PARTS_WITH: dict[Feature, Callable[[AssembledModel], list[str]]] = {
    Feature.ARMATURE: _with_armature,
    Feature.MASSLESS_BODIES: _massless,
    Feature.RESTITUTION: bouncing_parts,
    Feature.CONTACT: lambda assembled: contact_needs(assembled.model),
    Feature.BEARINGS: _with_bearings,
}


def lacked_by(method: Method) -> list[Feature]:
    """The features for which the method refuses a model."""
    lacked = set(Feature) - method.honours
    if Feature.CONTACT in lacked:
        # Nothing bounces under a smooth method: the run stops where a joint first reaches its limit.
        lacked.discard(Feature.RESTITUTION)
        lacked.discard(Feature.BEARINGS)  # they are refused as contact
    return [feature for feature in Feature if feature in lacked]


def able_to(feature: Feature) -> str:
    """The names of the methods that honour a feature."""
    return ", ".join(name for name, method in METHODS.items() if feature in method.honours)


def check_honoured(method: Method, assembled: AssembledModel) -> None:
    for feature in lacked_by(method):
        if parts := _PARTS_WITH[feature](assembled):
            raise InputError(f"{method.name} can't honour {feature}: {listing(parts)}. Use one of: {able_to(feature)}.")
