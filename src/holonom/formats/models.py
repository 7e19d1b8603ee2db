"""`load` and `save`: models to and from files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holonom.errors import InputError
from holonom.examples import example_models
from holonom.formats.toml_model import read_toml, write_toml
from holonom.model.model import Model
from holonom.model.names import suggest
from holonom.model.validation import validate


def load(path: str | os.PathLike[str], parameters: Mapping[str, Any] | None = None) -> Model:
    """Read a model file, or a built-in example by its name. `parameters` are passed to `Model.set`."""
    file = Path(path).expanduser()
    if not file.is_file():
        examples = example_models()
        if str(path) not in examples:
            hint = "Check the path." if file.suffix else suggest(str(path), examples)
            raise InputError(f'There is no file or built-in example "{path}". {hint}')
        file = examples[str(path)]
    model = read_toml(file)
    for name, value in (parameters or {}).items():
        model.set(name, value)
    validate(model)
    return model


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model as TOML, with its expressions as they were written."""
    write_toml(model, Path(path).expanduser())
