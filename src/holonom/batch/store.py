"""A sweep on disk: a folder of chunks while it runs, and then one archive whose bytes depend only on the runs."""

import json
import shutil
import struct
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from holonom.batch.chunks import Chunk
from holonom.errors import InputError
from holonom.formats.files import replacing

FORMAT = 1
ABOUT = "holonom sweep"
DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, struct.error)

Member = tuple[tuple[int, ...], Iterable[np.ndarray]]  # an array's shape, and its pieces in order


class Folder:
    """A chunk's file appears only once it is whole, so a kill loses at most the chunks under way."""

    def __init__(self, out: Path, identity: str) -> None:
        self.path = out.with_name(out.name + ".parts")
        mark = self.path / "sweep"
        try:
            self.path.mkdir(exist_ok=True)
            known = mark.read_text() if mark.exists() else None
        except (OSError, ValueError) as error:
            raise InputError(f"Can't keep the chunks in {self.path}: {error}. Choose another place.") from None
        if known != identity and any(not file.name.startswith(".") and file != mark for file in self.path.iterdir()):
            raise InputError(
                f"{self.path} holds part of another sweep. Finish that one, delete it, or choose another name."
            )
        with replacing(mark) as scratch:
            scratch.write_text(identity)

    def holds(self, index: int) -> bool:
        try:
            with zipfile.ZipFile(self._file(index)) as archive:
                return archive.testzip() is None
        except DAMAGE:
            return False

    def write(self, index: int, chunk: Chunk) -> None:
        arrays: Any = {f"key {k}": values for k, values in enumerate(chunk.data)}
        with replacing(self._file(index)) as scratch, scratch.open("wb") as file:
            np.savez(file, ends=chunk.ends, said=np.array(json.dumps(chunk[2:])), **arrays)

    def read(self, index: int, name: str) -> np.ndarray:
        with np.load(self._file(index)) as archive:
            return archive[name]

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _file(self, index: int) -> Path:
        return self.path / f"{index:08}.npz"


def write_archive(path: Path, about: Mapping[str, Any], members: Mapping[str, Member]) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        with archive.open(zipfile.ZipInfo(f"{ABOUT}.npy"), "w", force_zip64=True) as file:
            np.lib.format.write_array(file, np.array(json.dumps({"format": FORMAT, **about})))
        for name, (shape, pieces) in members.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
                for piece in pieces:
                    file.write(np.where(np.isnan(piece), np.nan, piece).astype("<f8").tobytes())


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The arrays are mapped, so they are read only as far as they are used."""
    arrays = {}
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        with archive.open(f"{ABOUT}.npy") as member:
            about = json.loads(np.lib.format.read_array(member, allow_pickle=False).item())
        if about["format"] != FORMAT:
            raise InputError(f"{path} has format {about['format']}, but this Holonom reads {FORMAT}. Upgrade it.")
        whole = np.memmap(file, mode="r")
        for info in archive.infolist():
            if info.compress_type != zipfile.ZIP_STORED:
                arrays[info.filename.removesuffix(".npy")] = np.lib.format.read_array(
                    archive.open(info), allow_pickle=False
                )
            elif info.filename != f"{ABOUT}.npy":
                file.seek(info.header_offset + 26)
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
                np.lib.format.read_magic(file)
                shape = np.lib.format.read_array_header_1_0(file)[0]
                arrays[info.filename.removesuffix(".npy")] = np.ndarray(shape, "<f8", whole, file.tell())
    return about, arrays
