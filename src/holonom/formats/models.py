"""`load` and `save`: models to and from files."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from holonom import limits
from holonom.errors import InputError, tell
from holonom.examples import example_models
from holonom.formats.files import FileName, as_path
from holonom.formats.toml_model import read_toml, write_toml
from holonom.model.model import Model, require_model
from holonom.model.validation import validate
from holonom.names import as_mapping, suggest

_XML_KINDS = (".urdf", ".xml", ".mjcf", ".xacro", ".sdf")


def load(
    path: FileName,
    parameters: Mapping[str, object] | None = None,
    *,
    floating: bool = False,
    keyframe: str | int | None = None,
) -> Model:
    """Read a TOML, URDF or MJCF file, or a built-in example by its name. `parameters` are passed to `Model.set`.

    `floating` frees a URDF's root, and `keyframe` starts an MJCF model from one. What an import could not honour is
    raised as warnings, and kept in `model.notes`.
    """
    file = as_path(path)
    if not os.path.isfile(file):
        examples = example_models()
        if str(path) not in examples:
            hint = "Check the path." if file.suffix else suggest(str(path), examples)
            raise InputError(f'There is no file or built-in example "{path}". {hint}')
        file = examples[str(path)]
    model = _read((), file, floating, keyframe)
    for name, value in as_mapping(parameters, "parameters").items():
        model.set(name, value)
    messages = model.notes + validate(model)
    tell(messages, model._told)
    model._told = frozenset(messages)
    return model


def read_model(file: Path, floating: bool, keyframe: str | int | None) -> Model:
    """For an assembly that is added from Python."""
    return _read((), file, floating, keyframe)


def _read(including: tuple[Path, ...], file: Path, floating: bool, keyframe: str | int | None) -> Model:
    if file.resolve() in including:
        circle = " -> ".join(path.name for path in (*including[including.index(file.resolve()) :], file))
        raise InputError(
            f"{file.name} includes itself: {circle}. Take out that include or assembly, and put the parts that it was "
            "to repeat in a file of their own."
        )
    if len(including) > limits.INCLUDE_DEPTH:
        raise InputError(f"{file.name}: files nest over {limits.INCLUDE_DEPTH} deep. Join some of them.")
    root = None
    if file.suffix.lower() in _XML_KINDS:
        from holonom.formats.xml_files import read_xml

        root = read_xml(file)
    kind = "toml" if root is None else root.tag
    if (floating and kind != "robot") or (keyframe is not None and kind != "mujoco"):
        raise InputError(f"{file.name}: floating is for a URDF file, and keyframe for an MJCF one. Leave it out.")
    if root is None:
        return read_toml(file, partial(_read, (*including, file.resolve())))
    if kind == "robot":
        from holonom.formats.urdf import read_urdf

        return read_urdf(root, floating)
    if kind == "mujoco":
        from holonom.formats.mjcf.loading import read_mjcf

        return read_mjcf(root, keyframe)
    raise root.error("is neither URDF's <robot> nor MJCF's <mujoco>. Export the model as one of those.")


def save(model: Model, path: FileName) -> None:
    """Write a model as TOML, with its expressions as they were written."""
    require_model(model)
    file = as_path(path)
    if file.suffix.lower() in _XML_KINDS:
        raise InputError(f"save writes TOML, but {file.name} would be read as XML. End its name in .toml.")
    write_toml(model, file)
