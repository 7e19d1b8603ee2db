"""The chunks of a sweep on disk, while it runs."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from holonom.batch.chunks import Chunk
from holonom.errors import InputError
from holonom.formats.archives import DAMAGE
from holonom.formats.files import replacing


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
            np.savez(
                file,
                ends=chunk.ends,
                said=np.array(json.dumps([chunk.failures, chunk.warnings, chunk.assembled])),
                **arrays,
            )

    def read(self, index: int, name: str) -> np.ndarray:
        with np.load(self._file(index)) as archive:
            return archive[name]

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _file(self, index: int) -> Path:
        return self.path / f"{index:08}.npz"
