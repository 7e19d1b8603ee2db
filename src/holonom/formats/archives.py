"""NumPy archives that are written a piece at a time, and whose bytes depend only on what they hold."""

import json
import mmap
import struct
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from holonom.formats.files import replacing

# What reading a damaged archive can raise.
DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    RuntimeError,
    OverflowError,
    SyntaxError,
    AttributeError,
    MemoryError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    tokenize.TokenError,
)
_BLOCK = 1_000_000  # values
_ZIP_LENGTHS_AT = 26  # where a member's local header gives the lengths of its name and its extra field

Header = dict[str, Any]  # whatever JSON holds
Member = tuple[tuple[int, ...], Iterable[np.ndarray]]  # an array's shape, and its pieces in order


def write_archive(path: Path, key: str, header: Mapping[str, object], members: Mapping[str, Member]) -> None:
    """The `header` goes under `key`, as JSON."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as file:
            np.lib.format.write_array(file, np.array(json.dumps(header)))
        for name, (shape, pieces) in members.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
                for piece in pieces:
                    file.write(np.where(np.isnan(piece), np.nan, piece).astype("<f8").tobytes())


def map_archive(path: Path, key: str) -> tuple[Header, dict[str, np.ndarray]]:
    """The header, and the arrays, which are read only as far as they are used."""
    arrays = {}
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        header = json.loads(np.lib.format.read_array(archive.open(f"{key}.npy")).item())
        whole = np.memmap(file, mode="r")
        for info in archive.infolist():
            if info.filename == f"{key}.npy":
                continue
            name = info.filename.removesuffix(".npy")
            if info.compress_type != zipfile.ZIP_STORED or info.file_size < _BLOCK:
                arrays[name] = np.lib.format.read_array(archive.open(info))
                continue
            file.seek(info.header_offset + _ZIP_LENGTHS_AT)
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            np.lib.format.read_magic(file)
            shape, _, _ = np.lib.format.read_array_header_1_0(file)
            arrays[name] = np.ndarray(shape, "<f8", whole, file.tell())
    return header, arrays


def blocks_of(rows: np.ndarray, values: int = _BLOCK) -> Iterator[np.ndarray]:
    """If the rows are mapped from a file, the pages of each block are let go after it."""
    step = max(1, values // max(rows[:1].size, 1))
    mapped = mapping_of(rows)
    for start in range(0, len(rows), step):
        yield rows[start : start + step]
        if mapped is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapped.madvise(mmap.MADV_DONTNEED)


def mapping_of(array: object) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def moved_aside(array: np.ndarray, folder: Path) -> np.ndarray:
    """If the array is mapped, a copy that is mapped from a temporary file instead."""
    if mapping_of(array) is None:
        return array
    with tempfile.TemporaryFile(dir=folder) as file:
        for block in blocks_of(array):
            file.write(block.tobytes())
        file.flush()
        return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))


def columns_of(rows: np.ndarray, folder: Path) -> list[Member]:
    """Rows that lie on disk are turned into columns there, so that they are read only once."""
    count, width = rows.shape
    if mapping_of(rows) is None:
        return [((count,), [column]) for column in rows.T]
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    done = 0
    for block in blocks_of(rows):
        for k, column in enumerate(block.T):
            file.seek(8 * (k * count + done))
            file.write(column.tobytes())
        done += len(block)

    def pieces(k: int) -> Iterator[np.ndarray]:
        file.seek(8 * k * count)
        for start in range(0, count, _BLOCK):
            yield np.frombuffer(file.read(8 * min(_BLOCK, count - start)))
        if k == width - 1:
            file.close()

    return [((count,), pieces(k)) for k in range(width)]
