"""Snapshots: all that a run needs to go on, as plain arrays.

The exact part is every number that the compiled code can reach from the driver, and serves the same build of Holonom.
The portable part is the time, the Cartesian state and the controllers' queues, and serves any later one.
"""

import json
import os
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from holonom.codegen.digests import package_digest
from holonom.codegen.structs import Complexes, Floats, Ints, Struct
from holonom.errors import InputError, tell
from holonom.formats.archives import DAMAGE
from holonom.formats.files import as_path, check_writable, replacing
from holonom.model.bases import left_behind
from holonom.model.fingerprint import fingerprint
from holonom.model.model import Model
from holonom.simulation.driver import Driver
from holonom.simulation.overlaps import Overlaps
from holonom.simulation.sampling import Sampled
from holonom.simulation.settings import Settings
from holonom.system.system import System

FORMAT = 1
_ABOUT = "holonom snapshot"
# The rows are kept apart, and what follows from the run's end is the new run's own.
_LEFT_OUT = {
    "DriverData": {
        "rows",
        "times",
        "capacity",
        "filled",
        "more_blocks",
        "log",
        "log_capacity",
        "logged",
        "budget",
        "pauses_before_end",
        "width",
        "observe",
        "logs_impacts",
        "impact_log",
    },
    "Generated": {"constants", "indices"},
}
_LEFT_OUT_OF_ALL = {"max_step", "least_speed"}
INEXACT = "The snapshot is from other settings or another build, so the run goes on from its state, but not to the bit."
AS_RELEASED = (
    "The snapshot's run began in Holonom 0.1, so it goes on with the robot file as that release read it. For all that "
    "is read today, start a new run."
)
BASE_ALONE = (
    "The snapshot's run began in Holonom 0.1, where setting a base's pose left the rest of the robot behind, and it "
    "goes on with that model. To move the whole robot, start a new run."
)


class Snapshot:
    """`t` is its time. `save` writes it as `.npz`, with a format version and the hash of its model."""

    def __init__(self, about: dict[str, Any], arrays: dict[str, np.ndarray], path: Path | None = None) -> None:
        self._about, self._arrays, self._path, self.t = about, arrays, path, float(about["t"])

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays: Any = {_ABOUT: np.array(json.dumps(self._about)), **self._arrays}
        check_writable(file := as_path(path))
        with replacing(file) as scratch, scratch.open("wb") as stream:
            np.savez(stream, **arrays)

    def __repr__(self) -> str:
        return f"<Snapshot of {self._about['name']} at t = {self.t:.9g}, under {self._about['settings']['method']}>"


def open_snapshot(given: Snapshot | str | os.PathLike[str], model: Model) -> tuple[Snapshot, Model]:
    """With the model that goes on from it, which for a robot may be the one that release 0.1 made of it."""
    snapshot = given if isinstance(given, Snapshot) else _read(as_path(given))
    wanted = snapshot._about["model"]
    for found, notes in _readings(model):
        if wanted == fingerprint(found) or wanted == fingerprint(found, as_release_0_1=True):
            tell(notes)
            return snapshot, found
    raise InputError(
        f"The snapshot is of another model, or of this one ({snapshot._about['name']}) before a change. Give the "
        "same file and the same parameters as when it was taken."
    )


def _readings(model: Model) -> Iterator[tuple[Model, list[str]]]:
    """The model, and then what release 0.1 made of the same file and changes, each with what the user is told."""
    yield model, []
    notes = []
    if model._unmoved:
        model, notes = left_behind(model), [BASE_ALONE]
        yield model, notes
    if model._released:
        with suppress(InputError):  # release 0.1 refused the file, so it wrote no snapshot of it
            yield model._released(model), [*notes, AS_RELEASED]


def described(settings: Settings) -> dict[str, object]:
    keys = {key: getattr(settings, key) for key in ("stabilize", "coordinates", "style", "dt", "tol", "options")}
    return {"method": settings.method.name, **keys}


def capture(driver: Driver, system: System, settings: Settings) -> Snapshot:
    s = driver.stepper
    numbers, arrays = {}, {}
    for key, struct, name in _places(driver):
        value = getattr(struct, name)
        if isinstance(value, np.ndarray):
            arrays[key] = value
        else:
            numbers[key] = float(value).hex()
    about = {"format": FORMAT, "name": system.model.name, "model": fingerprint(system.model), "t": s.t}
    about |= {"settings": described(settings), "actuated": list(system.model._actuated), "build": package_digest()}
    about |= {
        "arrays": {key: value.nbytes for key, value in arrays.items()},
        "numbers": numbers,
    }
    kept = {"memory": np.concatenate([value.reshape(-1).view(np.uint8) for value in arrays.values()])}
    works = s.y[system.equations.state.contact_work]
    kept |= {"state": system.to_cartesian(s.y).copy(), "contact works": works.copy(), "due": driver.data.due.copy()}
    kept["start frames"] = Overlaps(system, s).start_frames
    about["efforts"] = {joint: float(system.efforts_from(joint)[0]) for joint in system.equations.layout.actuated}
    about["controls"] = {name: system.equations.inputs[k] for name, k in system.equations.layout.control_of.items()}
    for k, c in enumerate(_controllers(driver)):
        kept[f"controller {k}"] = np.concatenate([[c.sampled, c.applied], c.queue])
    return Snapshot(about, kept)


def restore(snapshot: Snapshot, driver: Driver, system: System, settings: Settings) -> list[str]:
    """Onto a driver that stands at the start. Returns what the user should be told."""
    about = snapshot._about
    told = []
    try:
        same = about["build"] == package_digest() and about["settings"] == described(settings)
        if not (same and _restore_exactly(snapshot, driver)):
            _restore_state(snapshot, driver, system)
            told.append(INEXACT)
    except DAMAGE:
        raise InputError("The snapshot is damaged. Use an earlier one, or start the run again.") from None
    if driver.callbacks:
        told.append("What a Python function remembers between its calls is not part of a snapshot.")
    return told


def _restore_exactly(snapshot: Snapshot, driver: Driver) -> bool:
    sizes, memory = snapshot._about["arrays"], snapshot._arrays["memory"]
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    places = list(_places(driver))
    arrays = {key: value for key, struct, name in places if isinstance(value := getattr(struct, name), np.ndarray)}
    numbers = {key: (struct, name) for key, struct, name in places if key not in arrays}
    # Scratch memory that is made when first needed may be on one side only, and a simulator writes no rows.
    saved = snapshot._about["numbers"]
    if not numbers.keys() <= saved.keys() or any(sizes.get(key, x.nbytes) != x.nbytes for key, x in arrays.items()):
        return False
    for key in arrays.keys() & sizes.keys():
        arrays[key].reshape(-1).view(np.uint8)[:] = memory[starts[key] : starts[key] + sizes[key]]
    for key, (struct, name) in numbers.items():
        setattr(struct, name, float.fromhex(saved[key]))
    return True


def _restore_state(snapshot: Snapshot, driver: Driver, system: System) -> None:
    arrays, s = snapshot._arrays, driver.stepper
    state, start = arrays["state"], system.assembled.start
    y = system.from_cartesian(state.reshape(len(start)))
    if len(arrays["contact works"]) and system.equations.layout.has_contact:
        y[system.equations.state.contact_work] = arrays["contact works"]
    Overlaps(system, s).start_at_frames(arrays.get("start frames", np.zeros(0)))
    s.place(snapshot.t, y)
    for joint, effort in snapshot._about["efforts"].items():
        for own in (system, system.in_cartesian):
            own.efforts_from(joint)[0] = effort
    for k, c in enumerate(_controllers(driver)):
        counts, queue = np.split(arrays[f"controller {k}"], [2])
        c.sampled, c.applied = np.abs(counts)
        c.queue[:] = queue
    driver.data.due[:] = arrays["due"]
    driver.data.last_row = snapshot.t
    driver.look_again()


def _controllers(driver: Driver) -> list[Sampled]:
    return driver.data.control._kept["targets"] if driver.data.control else []


def _places(driver: Driver) -> Iterator[tuple[str, Struct, str]]:
    """Each number and each array that compiled code can reach, once, in an order that depends only on the set-up."""
    seen: set[Hashable] = set()
    yield from _reach("step", driver.data, seen)
    yield from _reach("row", driver.data.observe, seen)
    if driver.data.logs_impacts:
        yield from _reach("impacts", driver.data.impact_log, seen)


def _reach(label: str, root: Struct, seen: set[Hashable]) -> Iterator[tuple[str, Struct, str]]:
    structs = [root]
    for k, struct in enumerate(structs):
        if id(struct) in seen:
            continue
        seen.add(id(struct))
        structs += struct._kept.get("targets", ())
        left_out = _LEFT_OUT.get(type(struct).__name__, set()) | _LEFT_OUT_OF_ALL
        for name, kind in struct.fields.items():
            if name in left_out or (value := getattr(struct, name)) is None:
                continue
            if isinstance(value, Struct):
                structs.append(value)
            elif kind in (int, float):
                yield f"{label} {k} {name}", struct, name
            elif kind in (Floats, Ints, Complexes) and (place := (value.ctypes.data, value.nbytes)) not in seen:
                seen.add(place)
                yield f"{label} {k} {name}", struct, name


def _read(path: Path) -> Snapshot:
    try:
        with np.load(path, allow_pickle=False) as archive:
            about: Mapping[str, Any] = json.loads(archive[_ABOUT].item())
            if about["format"] == FORMAT:
                keys = {key: about[key] for key in ("name", "model", "settings", "actuated")}
                return Snapshot(
                    {**about, **keys}, {name: archive[name] for name in archive.files if name != _ABOUT}, path
                )
    except FileNotFoundError:
        raise InputError(f"There is no snapshot {path}. Check the path.") from None
    except DAMAGE:
        raise InputError(f"{path} is not a snapshot that Holonom saved, or it is damaged.") from None
    raise InputError(f"{path} has format {about['format']}, but this Holonom reads {FORMAT}. Upgrade it.")
