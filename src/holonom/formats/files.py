"""Reading text as any editor saved it, and writing so that a failure never damages an existing file."""

import codecs
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from holonom import limits
from holonom.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    data = read_bytes(path, most)
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and 0 in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
        notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252. If names look wrong, save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
