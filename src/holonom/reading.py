"""How a model reads the file of an assembly. The readers lie in a layer above it, so the package names them here."""

import importlib
from pathlib import Path
from typing import Any

PROVIDERS: list[str] = []  # the module that has `read_model`


def read_model(file: Path, floating: bool, keyframe: str | int | None) -> Any:
    (provider,) = PROVIDERS
    return importlib.import_module(provider).read_model(file, floating, keyframe)
