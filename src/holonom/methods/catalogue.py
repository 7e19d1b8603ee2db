"""The methods by name."""

from holonom.errors import InputError
from holonom.methods.explicit import EXPLICIT_METHODS
from holonom.methods.stepper import Method
from holonom.model.names import suggest

METHODS = {method.name: method for method in EXPLICIT_METHODS}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f'method: there is no method "{name}". {suggest(name, ["auto", *METHODS])}')
    return METHODS[name]
