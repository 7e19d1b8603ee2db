"""A hash of all in a model that decides its motion. It is the same in every process and on every machine."""

import hashlib
from pathlib import Path

import numpy as np

from holonom.model import parts
from holonom.model.model import Model
from holonom.parts.kind import Typed

_DRAWING_KEYS = ("visual", "color")


def fingerprint(model: Model, as_release_0_1: bool = False) -> str:
    """The name, the `run` table and what is only drawn don't count. A Python function counts by its name alone.

    Release 0.1 took every mesh as its hull, so the robots that it read had no key `convex`.
    """
    tables = [(table, name, part) for table, name, part in model.parts()]
    laws = [
        (name, c.law, c.joints, c.timing if c.is_sampled else None, c.limits) for name, c in model.controllers.items()
    ]
    start = model._start and model._start[1]
    nothing_collides = model.contact is None and not model.planes
    ignored = (*_DRAWING_KEYS, "convex") if as_release_0_1 or nothing_collides else _DRAWING_KEYS
    return digest(
        (model.dimensions, model.gravity, dict(model.parameters), tables, model.contact, laws, start), ignored
    )


def digest(value: object, ignored: tuple[str, ...] = _DRAWING_KEYS) -> str:
    return hashlib.sha256(repr(_plain(value, ignored)).encode(errors="backslashreplace")).hexdigest()


def has_functions(model: Model) -> bool:
    """Whether it holds Python, which may read variables that the hash can't see."""
    shapes = [shape for body in model.bodies.values() for shape in body.shape]
    return bool(model.controllers) or any(map(_holds_python, [*(part for _, _, part in model.parts()), *shapes]))


def _holds_python(part: parts.Part) -> bool:
    """A kind of the user's own may be defined again under the same name."""
    own_kind = isinstance(part, Typed) and not part.is_built_in()
    return own_kind or any(map(callable, part.stated().values()))


def _plain(value: object, ignored: tuple[str, ...]) -> object:
    if type(value) in (float, str):
        return value
    if isinstance(value, parts.Part):
        keys = {key: x for key, x in value.stated().items() if key not in ignored}
        if "file" in keys and Path(keys["file"]).is_file():
            keys["file"] = hashlib.sha256(Path(keys["file"]).read_bytes()).hexdigest()
        return _plain(keys, ignored)
    if isinstance(value, dict):
        return sorted((key, _plain(entry, ignored)) for key, entry in value.items())
    if isinstance(value, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(value, "<f8").tobytes()).hexdigest()
    if isinstance(value, tuple | list):
        return [_plain(entry, ignored) for entry in value]
    return getattr(value, "__name__", type(value).__name__) if callable(value) else value
