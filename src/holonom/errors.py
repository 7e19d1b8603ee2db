"""The exceptions that Holonom raises on purpose. Each message names the part, the cause and the remedy."""

import warnings
from collections.abc import Collection, Iterable
from typing import Any


class HolonomError(Exception):
    """Base of all errors that are meant for the user."""

    def __init__(self, message: str = "") -> None:
        # A message may quote input of any length.
        super().__init__(message if len(message) < 2000 else f"{message[:900]} ... {message[-900:]}")


class InputError(HolonomError, ValueError):
    """A model, a file or a setting that can't be used."""


class NoColumn(InputError, KeyError):
    """A KeyError too, so that results behave as mappings."""

    def __str__(self) -> str:
        return str(self.args[0])


class SimulationError(HolonomError, RuntimeError):
    """A run that could not go on. `result` holds its rows so far."""

    # Its type is Result, which lies in a higher layer.
    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Discontinuity(SimulationError, InputError):
    """A motion that jumps: a mistake in the model, which shows only when a run comes to it."""


class HolonomWarning(UserWarning):
    """Something that the user should know, which doesn't stop the work."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `result` holds its rows so far."""

    def __init__(self, result: Any) -> None:
        super().__init__("The run was interrupted.")
        self.result = result


def tell(messages: Iterable[str], told: Collection[str] = ()) -> None:
    """Raise each message as a warning at the line of the user's program that called Holonom."""
    for message in messages:
        if message not in told:
            warnings.warn(message, HolonomWarning, stacklevel=3)
