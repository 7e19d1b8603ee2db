"""Motions as PNG, GIF and MP4."""

import importlib.util
import io
import math
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from holonom.errors import InputError
from holonom.formats.files import replacing
from holonom.model.model import Model
from holonom.view import solids
from holonom.view.beams import stress_colors
from holonom.view.motion import Frame, Motion, from_columns
from holonom.view.pieces import Placed, between
from holonom.view.raster import render
from holonom.view.scene import Scene

FRAMES_PER_SECOND = 25
TRAIL = (226, 140, 172)
_TRAIL_FRAMES = 150
_FINER = 2  # each pixel is the mean of so many squared


def layout_of(count: int) -> tuple[int, int]:
    """The columns and rows of so many panels."""
    columns = count if count < 4 else math.ceil(math.sqrt(count))
    return columns, math.ceil(count / columns)


def picture(scene: Scene, frame: Frame, size: tuple[int, int], trails: np.ndarray | None = None) -> Image.Image:
    groups = scene.place(frame) + (scene.arrows(frame) if len(frame.arrows) else [])
    groups += [_trails(trails, scene.gauge)] if trails is not None and trails[1:].size else []
    camera = scene.camera._replace(target=scene.camera.target + scene.shift(frame))
    pixels = render(groups, camera, (size[0] * _FINER, size[1] * _FINER), not scene.mechanism.flat)
    return Image.fromarray(pixels).convert("RGB").reduce(_FINER)


def pictures(
    scene: Scene, motions: Sequence[Motion], size: tuple[int, int], which: Iterable[int], clock: bool
) -> Iterator[Image.Image]:
    """Panels of this size side by side. A motion that ended early stays at its last frame."""
    (columns, rows), font = layout_of(len(motions)), _font(max(11, size[1] // 28))
    traces = [np.array([scene.traces(frame) for frame in motion.frames]) for motion in motions]
    times = max((motion.times for motion in motions), key=len)
    digits = max(0, 2 - math.floor(math.log10(times[-1] or 1)))
    for index in which:
        sheet = Image.new("RGB", (columns * size[0], rows * size[1]), "white")
        for k, (motion, trace) in enumerate(zip(motions, traces, strict=True)):
            own, corner = min(index, len(motion.frames) - 1), (k % columns * size[0], k // columns * size[1])
            sheet.paste(
                picture(scene, motion.frames[own], size, _smoothed(trace[max(0, own - _TRAIL_FRAMES) : own + 1])),
                corner,
            )
            ImageDraw.Draw(sheet).text((corner[0] + 8, corner[1] + 6), motion.label, (50, 55, 62), font)
        if clock:
            text = f"t = {times[index]:.{digits}f} s"
            ImageDraw.Draw(sheet).text((sheet.width - 8, sheet.height - 6), text, (110, 115, 122), font, anchor="rb")
            if scene.beams and scene.beams.scale:
                _add_legend(sheet, scene.beams.scale, font)
        yield sheet


def _add_legend(sheet: Image.Image, top: str, font: Any) -> None:
    """The colours of stress, in the lower left corner."""
    draw, (width, base) = ImageDraw.Draw(sheet), (min(120, sheet.width // 5), sheet.height - 6)
    draw.text((8, base), "stress  0", (110, 115, 122), font, anchor="lb")
    left = 14 + int(draw.textlength("stress  0", font))
    for x, color in enumerate(stress_colors(np.linspace(0, 1, width)).astype(int).tolist(), left):
        draw.line([(x, base - 9), (x, base - 1)], tuple(color))
    draw.text((left + width + 6, base), top, (110, 115, 122), font, anchor="lb")


def gif_bytes(frames: Iterable[Image.Image]) -> bytes:
    """One palette serves all the frames, so that what stands still costs nothing."""
    listed, stream = list(frames), io.BytesIO()
    sample = Image.fromarray(np.concatenate([np.asarray(frame) for frame in listed[:: 1 + len(listed) // 4]]))
    palette = sample.quantize(127, Image.Quantize.MAXCOVERAGE)
    colors = np.array(palette.getpalette()).reshape(-1, 3)[:127]
    # Pillow matches colours to a palette only roughly, so the background must have no near rival.
    palette.putpalette(np.where((colors > 246).all(axis=1, keepdims=True), 255, colors).ravel().tolist())
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in listed)
    first.save(stream, "GIF", save_all=True, append_images=rest, duration=1000 // FRAMES_PER_SECOND, loop=0)
    return stream.getvalue()


def find_ffmpeg() -> str:
    if (program := shutil.which("ffmpeg")) is None:
        raise InputError("An MP4 needs ffmpeg, which is not installed. Install it, or write a .gif or an .html page.")
    return program


def write_mp4(frames: Iterator[Image.Image], path: Path) -> None:
    first = next(frames)
    given = [
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        "{}x{}".format(*first.size),
        "-r",
        str(FRAMES_PER_SECOND),
        "-i",
        "-",
    ]
    wanted = ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white", "-pix_fmt", "yuv420p", "-f", "mp4"]
    with replacing(path) as scratch:
        command = [find_ffmpeg(), "-y", "-loglevel", "error", *given, *wanted, f"file:{scratch}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdin
            process.stdin.write(first.tobytes())
            for frame in frames:
                process.stdin.write(frame.tobytes())
            complaint = process.communicate()[1].decode(errors="replace")
        if process.returncode:
            raise InputError(f"ffmpeg could not write {path}: {complaint.strip()[-200:]}. Write a .gif instead.")


class FollowingCamera:
    """Pictures of a motion that isn't known ahead. The frame widens when something leaves it."""

    def __init__(self, model: Model, size: tuple[int, int] = (480, 360)) -> None:
        self._model, self._size, self._seen = model, size, list[Frame]()
        self._scene: Scene | None = None

    def picture(self, read: Callable[[str], np.ndarray]) -> np.ndarray:
        frame, scene = from_columns(self._model, read, np.zeros(1))[0], self._scene
        if scene is None or not scene.shows(frame):
            self._seen = [*self._seen[:1], *self._seen[1:][-30:], frame]
            self._scene = scene = Scene(self._model, self._seen, roomy=True)
        return np.array(picture(scene, frame, self._size))


def _smoothed(trails: np.ndarray) -> np.ndarray:
    """The four-point scheme of Dyn, Levin and Gregory, twice."""
    for _ in range(2 if len(trails) > 3 else 0):
        padded = np.concatenate([2 * trails[:1] - trails[1:2], trails, 2 * trails[-1:] - trails[-2:-1]])
        middles = (9 * (padded[1:-2] + padded[2:-1]) - padded[:-3] - padded[3:]) / 16
        trails = np.insert(trails, np.arange(1, len(trails)), middles, axis=0)
    return trails


def _trails(trails: np.ndarray, gauge: float) -> Placed:
    return between(solids.thread(), trails[:-1].reshape(-1, 3), trails[1:].reshape(-1, 3), 0.3 * gauge, TRAIL)


@cache
def _font(size: int) -> Any:
    """Matplotlib's own, which knows many scripts."""
    spec = importlib.util.find_spec("matplotlib")
    file = Path((spec and spec.origin) or "").parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(str(file), size) if file.is_file() else ImageFont.load_default(size)
