"""`animate`: a motion as a page, a film or a picture."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from holonom.analysis.linear import Linear
from holonom.analysis.pose import Pose
from holonom.errors import InputError, tell
from holonom.formats.files import as_path, check_writable, replacing
from holonom.model.model import Model, require_model
from holonom.simulation import setup
from holonom.simulation.arguments import number_of, whole_number
from holonom.simulation.result import Result
from holonom.view import films, sources
from holonom.view.motion import Motion
from holonom.view.scene import Scene

KINDS = (".html", ".gif", ".mp4", ".png")
_SETTINGS = ("until", "method", "stabilize", "dt", "tol", "options", "coordinates")


def check_animation_path(file: str | os.PathLike[str]) -> Path:
    if (path := as_path(file)).suffix.lower() not in KINDS:
        raise InputError(f"Can't tell how to draw {path}. End its name in one of: {', '.join(KINDS)}.")
    if path.suffix.lower() == ".mp4":
        films.find_ffmpeg()
    check_writable(path)
    return path


def animate(
    what: Model | Result | Sequence[Result] | Linear,
    file: str | os.PathLike[str],
    *,
    methods: str | Sequence[Any] = (),
    forces: bool = False,
    speed: float | None = None,
    size: tuple[int, int] | None = None,
    at: float | None = None,
    model: Model | None = None,
    start: Pose | None = None,
    **settings: Any,
) -> None:
    """Draw a model's run, one or more results, or a linear model's modes, to `.html`, `.gif`, `.mp4` or `.png`.

    A model is run with the `settings`, under each of `methods` side by side, and with arrows for its `forces` if asked.
    `speed` is the simulated time in a second, `size` that of a panel in pixels, and `at` the time of a PNG. A result
    that was read from a file needs its `model`.
    """
    path, speed = check_animation_path(file), None if speed is None else number_of("speed", speed)
    if speed is not None and speed <= 0:
        raise InputError(f"speed: is {speed:g}, but must be above zero. For slow motion, write 0.1.")
    if size is not None and (np.shape(size) != (2,) or not all(whole_number("size", x, 16, 4096) for x in size)):
        raise InputError("size: give the width and the height in pixels, as in (640, 480).")
    for key in settings.keys() - _SETTINGS:
        raise InputError(f'animate has no setting "{key}". It takes: {", ".join(_SETTINGS)}.')
    unused = _about_unused(what, path.suffix.lower(), speed, size, at, model)
    if methods and settings.get("method") is not None:
        unused.append("method has no effect, since methods names those that are shown.")
    if isinstance(what, Model):
        model = setup.starting_at(what, start)
        motions = sources.of_model(model, methods, speed, forces, settings)
    elif methods or forces or settings or start is not None:
        raise InputError("methods, forces, start and a run's settings need a new run. Give the model, not a result.")
    else:
        model, motions = _recorded(what, model, speed)
    scene = scene_of(model, motions)
    _write(scene, motions, path, size or panel_size(scene, len(motions)), at, not isinstance(what, Linear))
    said = [
        f"{motion.label}: " * bool(motion.label) + note
        for motion in motions
        for note in motion.notes
        if note not in model._told
    ]
    end = max(motion.times[-1] for motion in motions)
    if at is not None and path.suffix.lower() == ".png" and not 0 <= number_of("at", at) <= end * (1 + 1e-9):
        unused.append(f"at: the motion lasts from 0 to {end:.6g}, so the picture shows the nearer end of it.")
    tell(unused + said + scene.notes)


def _about_unused(
    what: object, kind: str, speed: float | None, size: object, at: float | None, model: Model | None
) -> list[str]:
    """Notes on the arguments that mean nothing for what is drawn, or for this kind of file."""
    notes = []
    if at is not None and kind != ".png":
        notes.append(f"at has no effect on a {kind} file, which shows the whole motion. It is for a .png.")
    if size is not None and kind == ".html":
        notes.append("size has no effect on a .html file, which fills the browser's window.")
    if speed is not None and isinstance(what, Linear):
        notes.append("speed has no effect on modes, which all swing at one pace.")
    elif speed is not None and kind == ".png" and at is None:
        notes.append("speed has no effect on a .png file of the last frame.")
    if model is not None and model is not what and isinstance(what, Model | Linear):
        notes.append("model has no effect here. It is for a result that was read from a file.")
    return notes


def scene_of(model: Model, motions: Sequence[Motion]) -> Scene:
    """A method that flies apart doesn't spoil the framing of the others."""
    spreads = [np.ptp(np.concatenate([f.origins[:-1] for f in motion.frames]), axis=0).max() for motion in motions]
    sane = [
        m
        for m, spread in zip(motions, spreads, strict=True)
        if spread <= 3 * np.median(spreads) and spread <= 10 * min(spreads)
    ]
    return Scene(model, [frame for motion in sane or motions[:1] for frame in motion.frames])


def panel_size(scene: Scene, panels: int = 1, width: int = 720) -> tuple[int, int]:
    width = width if panels == 1 else 420
    return width, 2 * round(width * float(np.clip(scene.camera.half[1] / scene.camera.half[0], 0.45, 0.85)) / 2)


def _recorded(what: Any, model: Model | None, speed: float | None) -> tuple[Model, list[Motion]]:
    if isinstance(what, Linear):
        return sources.of_modes(what)
    results = list(what) if isinstance(what, list | tuple) else [what]
    if not results or not all(isinstance(result, Result) for result in results):
        raise InputError("animate takes a model, a result, a list of results, or a linear model. For a file, use load.")
    if (model := model or results[0]._model) is None:
        raise InputError("This result doesn't know its model, since it was read from a file. Give it as model.")
    require_model(model)
    return model, sources.of_results(results, model, speed)


def _write(scene: Scene, motions: list[Motion], path: Path, size: tuple[int, int], at: Any, clock: bool) -> None:
    kind, times = path.suffix.lower(), max((motion.times for motion in motions), key=len)
    last = (len(times) - 1) * clock if at is None else int(np.abs(times - number_of("at", at)).argmin())
    frames = films.pictures(scene, motions, size, [last] if kind == ".png" else range(len(times)), clock)
    if kind == ".mp4":
        films.write_mp4(frames, path)
        return
    with replacing(path) as scratch:
        if kind == ".html":
            from holonom.view.replay import replay_page

            speed = times[-1] * films.FRAMES_PER_SECOND / max(len(times) - 1, 1)
            pace = f", {times[-1]:.4g} s" + f" at {speed:.3g} times real speed" * bool(abs(speed - 1) > 0.03)
            if scene.beams and scene.beams.scale:
                pace += f"; red is a stress of {scene.beams.scale}"
            scratch.write_text(
                replay_page(scene, motions, scene.mechanism.model.name + pace * clock, clock), "utf-8", "replace"
            )
        elif kind == ".gif":
            scratch.write_bytes(films.gif_bytes(frames))
        else:
            next(frames).save(scratch, "PNG")
