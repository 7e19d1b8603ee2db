"""How things show themselves in a notebook. The layers that can draw register their displays here."""

import importlib
from functools import singledispatch

PROVIDERS: list[str] = []  # the modules that register displays, which are slow to import


@singledispatch
def display(thing: object) -> str:
    raise NotImplementedError(f"{type(thing).__name__} has no display")


def html_of(thing: object) -> str:
    for provider in PROVIDERS:
        importlib.import_module(provider)
    return display(thing)
