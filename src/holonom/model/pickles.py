"""A model that release 0.1 pickled. Its parts were records of other classes, so they are made again."""

from typing import TYPE_CHECKING, Any

from holonom.parts.keys import Written
from holonom.parts.record import Part

if TYPE_CHECKING:
    from holonom.model.model import Model

_UNCHANGED = ("name", "notes", "_told", "_dimensions", "_gravity", "_controllers", "_actuated")


def rebuilt(model: "Model", state: dict[str, Any]) -> "Model":
    """Fills an empty model from the attributes of a released one."""
    vars(model).update({key: state[key] for key in _UNCHANGED})
    tables = dict(state["_tables"])
    model._tables["parameters"] = dict(tables.pop("parameters"))
    for table, entries in tables.items():
        for name, part in entries.items():
            model.add(table, name, _as_keys(part))
    model.set_run(**_as_keys(state["_run"]))
    if state["_contact"] is not None:
        model.set_contact(**_as_keys(state["_contact"]))
    return model


def _as_keys(value: Written) -> Written:
    if isinstance(value, Part):
        return {key: _as_keys(entry) for key, entry in value.stated().items()}
    return tuple(map(_as_keys, value)) if isinstance(value, tuple) else value
