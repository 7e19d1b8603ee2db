"""Reserved names, and help with misspelt ones."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from holonom.errors import InputError

GROUND = "ground"
RESERVED = (GROUND, "energy", "drift", "momentum")
FIXED_NAMES = ("t", "pi", "π", "deg")  # in expressions


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them."""
    known = list(choices)
    folded = {choice.lower(): choice for choice in known[:20_000]}
    near = difflib.get_close_matches(str(word).lower()[:200], list(folded), n=1)
    if near:
        return f'Did you mean "{folded[near[0]]}"?'
    if not known:
        return "The model defines none."
    return f"Choose from: {listing(known, 24)}."


def as_mapping(given: Any, where: str) -> Mapping[str, Any]:
    """Values by name, or none."""
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(key, str) for key in given)):
        raise InputError(f"{where}: must be a dictionary with names as its keys, not {str(given)[:60]}.")
    return given or {}


def listing(names: Iterable[str], most: int = 8) -> str:
    """The names with commas between them, cut short if there are many."""
    known = list(names)
    return ", ".join(known[:most]) + (f" and {len(known) - most} more" if len(known) > most else "")
