"""Reading text as any editor saved it, and writing so that a failure never damages an existing file."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from holonom.datafiles.text import read_bytes as read_bytes
from holonom.datafiles.text import read_text as read_text
from holonom.errors import InputError

FileName = str | os.PathLike[str]
LOCKS_OPEN_FILES = sys.platform == "win32"  # there a file that is open or mapped can't be replaced or deleted


def as_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given) or len(str(given)) > 4000:
        raise InputError(f"{str(given)[:60]!r} is not the name of a file.")
    return Path(os.path.expanduser(given))


def check_writable(path: Path) -> None:
    """Refuse an output path before any work is spent on it."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"Can't write {path}: it is a folder or a device. Give the name of a file.")
        if not path.parent.is_dir():
            raise InputError(f"Can't write {path}: the folder {path.parent} does not exist. Create it first.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"Can't write {path}: it is read only. Choose another place.")
        # Not by tempfile, which on Windows tries name after name in a folder that it may not write.
        probe = _scratch_beside(path.resolve())
        probe.touch(exist_ok=False)
        probe.unlink()
    except (OSError, RuntimeError) as error:
        raise InputError(f"Can't write {path}: {getattr(error, 'strerror', error)}. Choose another place.") from None
    if LOCKS_OPEN_FILES and path.exists():
        try:
            path.open("rb+").close()  # a spreadsheet lets nobody else write what it shows
        except PermissionError:
            raise _in_use(path) from None


def is_closed_pipe(error: BaseException | None) -> bool:
    """Whether the reader of stdout has gone, which Windows reports as an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError):
        return error.errno in (errno.EPIPE, errno.EINVAL) and error.filename is None
    return isinstance(error, BrokenPipeError)


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(4).hex()}.{path.name[-50:]}")


def _in_use(path: Path) -> InputError:
    return InputError(
        f"Can't write {path}: it is in use. Close the program that shows it, delete any array that was taken from it, "
        "or choose another name."
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write. It takes the place of `path` only once it is whole."""
    check_writable(path)
    path = path.resolve()
    scratch = _scratch_beside(path)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())  # some systems report a full disk only now
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        scratch.replace(path)
    except OSError as error:
        if LOCKS_OPEN_FILES and isinstance(error, PermissionError):
            raise _in_use(path) from None
        raise InputError(f"Can't write {path}: {error.strerror}. Free some space, or choose another place.") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
