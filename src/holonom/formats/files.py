"""Reading text as any editor saved it, and writing so that a failure never damages an existing file."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from holonom import limits
from holonom.errors import InputError

FileName = str | os.PathLike[str]


def as_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given) or len(str(given)) > 4000:
        raise InputError(f"{str(given)[:60]!r} is not the name of a file.")
    return Path(os.path.expanduser(given))


def read_bytes(path: Path, most: int = limits.MODEL_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't read {path}: {getattr(error, 'strerror', error)}. Check the path and its permissions."
        ) from None
    if len(data) > most:
        raise InputError(f"{path} is over the limit of {most // 10**6} MB. Pass what it holds from Python instead.")
    return data


def read_text(path: Path, notes: list[str], most: int = limits.MODEL_BYTES) -> str:
    """The file's text, with plain line ends. A doubt about its encoding is added to the `notes`."""
    data = read_bytes(path, most)
    encoding = _encoding_of(data)
    if encoding == "cp1252":
        notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252. If names look wrong, save it as UTF-8.")
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str:
    # Left to choose among all encodings, charset-normalizer takes "[µm]" for Big5, and a short file for UTF-16.
    # It tries "utf_16" and "utf_32" only after a byte order mark.
    if data[:1] == b"\0":
        candidates = ["utf_16_be", "utf_32"]
    elif data[1:2] == b"\0":
        candidates = ["utf_16_le"]
    else:
        # UTF-8 is TOML's own encoding. It is never left to a guess, nor made to wait for the library's import.
        with suppress(UnicodeDecodeError):
            data.decode()
            return "utf-8-sig"
        candidates = ["utf_16", "utf_32", "cp1252"]
    from charset_normalizer import from_bytes

    # The threshold keeps a reading however much its text looks like noise.
    best = from_bytes(data, cp_isolation=candidates, threshold=math.inf).best()
    return "cp1252" if best is None else best.encoding


def check_writable(path: Path) -> None:
    """Refuse an output path before any work is spent on it."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"Can't write {path}: it is a folder or a device. Give the name of a file.")
        if not path.parent.is_dir():
            raise InputError(f"Can't write {path}: the folder {path.parent} does not exist. Create it first.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"Can't write {path}: it is read only. Choose another place.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except (OSError, RuntimeError) as error:
        raise InputError(f"Can't write {path}: {getattr(error, 'strerror', error)}. Choose another place.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write. It takes the place of `path` only once it is whole."""
    check_writable(path)
    path = path.resolve()
    scratch = path.with_name(f".{os.urandom(4).hex()}.{path.name[-50:]}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())  # some systems report a full disk only now
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Free some space, or choose another place.") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
