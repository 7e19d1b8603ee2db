"""The heights of a height field from a file: a table of text, a NumPy array or an image."""

import codecs
import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from holonom import limits
from holonom.datafiles.comments import without_comment
from holonom.errors import InputError

_IMAGES = (".png", ".tif", ".tiff", ".bmp", ".pgm", ".jpg", ".jpeg")
_MOST_TINT = 8  # of 255, by which the colours of a grey may differ after compression
_NO_DATA_TAG = 42113  # of a GeoTIFF, which GDAL writes
_QUOTED_DECIMAL_COMMA = re.compile(r'"(\s*[-+]?\d*),(\d+(?:[eE][-+]?\d+)?\s*)"')


def read_heights(file: str) -> np.ndarray:
    """(rows, columns), with the first row at the least y. The array is shared, and so can't be written."""
    if not Path(file).is_file():
        raise InputError(f'the heights file "{file}" does not exist. Correct its path.')
    status = Path(file).stat()
    if status.st_size > limits.DATA_BYTES:
        raise InputError(f'the heights file "{file}" is over {limits.DATA_BYTES // 10**6} MB. Make its grid coarser.')
    return _read(Path(file).absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _read(path: Path, _modified: int, _size: int) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            heights = np.load(path).astype(float, casting="same_kind")
        elif path.suffix.lower() in _IMAGES:
            heights = _from_image(path)
        else:
            heights = _from_text(path)
    except InputError:
        raise
    except Exception as error:  # NumPy and each of Pillow's readers fail in their own ways
        raise InputError(
            f'the heights file "{path}" can\'t be read ({error}). Save it as CSV, .npy or a grey PNG.'
        ) from None
    if heights.ndim != 2 or min(heights.shape) < 2:
        shape = " by ".join(map(str, heights.shape))
        raise InputError(f'the heights file "{path}" holds {shape} values. It needs at least two rows of two numbers.')
    for row, column in np.argwhere(~(np.abs(heights) < limits.NUMBER))[:1]:
        raise InputError(
            f'the heights file "{path}" has {heights[row, column]} in row {row + 1}, column {column + 1}. Give each '
            "place a height."
        )
    heights.flags.writeable = False
    return heights


def _from_image(path: Path) -> np.ndarray:
    """Black is 0 and white is 1, unless it holds floats. Its top is at the greatest y, as on a map."""
    from PIL import Image

    with Image.open(path) as image:
        if image.mode in ("F", "I") or image.mode.startswith("I;"):
            _refuse_voids(path, np.array(image, float), getattr(image, "tag_v2", {}).get(_NO_DATA_TAG))
        if image.mode == "F":
            return np.array(image, float)[::-1]
        if image.mode.startswith("I"):
            return np.array(image, float)[::-1] / 65535
        if np.ptp(np.array(image.convert("RGB")), axis=2).max() > _MOST_TINT:
            raise InputError(f'the heights file "{path}" is in colour, which tells no height. Save it as greys.')
        return np.array(image.convert("L"), float)[::-1] / 255


def _refuse_voids(path: Path, values: np.ndarray, no_data: str | None) -> None:
    if no_data and (voids := np.isclose(values, float(no_data), rtol=1e-6, atol=0).sum()):
        raise InputError(f'the heights file "{path}" marks {voids:,} place(s) as having no data. Fill them in.')


def lines_of(path: Path) -> list[str]:
    """Of a table of text, without comments, quotes, and the separators that end them."""
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").replace("−", "-")
    text = re.sub(r"\Asep=.(?=\r|\n)", "", text)  # Excel's hint at the separator
    # Among commas that part the cells, a spreadsheet quotes each number that has a decimal comma.
    if re.search(r'",|,"', text):
        text = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", text)
    return [without_comment(line).replace('"', "").rstrip(",; \t") for line in text.splitlines()]


def _from_text(path: Path) -> np.ndarray:
    lines = lines_of(path)
    separator = separator_of("\n".join(lines))
    rows: list[np.ndarray] = []
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        where = f'the heights file "{path}", line {number}'
        cells = line.split(",") if separator == "," else line.replace(",", ".").split(separator)
        try:
            rows.append(np.array(cells, float))
        except ValueError as error:
            cell = str(error).rpartition(": ")[2][:40]
            raise InputError(f"{where}: {cell} is not a number. Keep only the heights, with no headings.") from None
        if len(cells) != len(rows[0]):
            raise InputError(f"{where}: has {len(cells)} values, but the first has {len(rows[0])}. Make them equal.")
    return np.array(rows)


def separator_of(text: str) -> str | None:
    """None stands for any white space. Where commas don't part the cells, they are decimal commas."""
    if ";" in text:
        return ";"
    if re.search(r"\d\.?[ \t]+[-+]?\.?\d", text):
        return None
    return ","
