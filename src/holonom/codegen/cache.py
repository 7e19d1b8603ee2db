"""Machine code on disk. A damaged entry is a miss, and a folder that can't be written only costs time."""

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

MAX_BYTES = 200_000_000
_DIGEST_SIZE = 32


def cache_folder() -> Path:
    """The user's own cache folder, since what it holds is run. HOLONOM_CACHE overrides it."""
    if chosen := os.environ.get("HOLONOM_CACHE"):
        return Path(chosen)
    return _usable(platformdirs.user_cache_path("holonom", appauthor=False, opinion=False))


@cache
def _usable(folder: Path) -> Path:
    """Under a home that can't be written, a temporary folder serves, if nobody else can write to that."""
    with suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            if os.access(folder, os.W_OK):
                return folder
    with suppress(OSError, AttributeError):
        temporary = Path(tempfile.gettempdir(), f"holonom-{os.getuid()}")
        temporary.mkdir(mode=0o700, exist_ok=True)
        status = temporary.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return temporary
    return folder if folder.is_absolute() else Path(os.devnull)


def has(key: str) -> bool:
    return os.path.exists(cache_folder() / f"{key}.code")


def read(key: str) -> bytes | None:
    file = cache_folder() / f"{key}.code"
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    if _digest(key, data) != digest:
        return None
    with suppress(OSError):
        os.utime(file)
    return data


def write(key: str, data: bytes) -> None:
    folder = cache_folder()
    scratch = folder / f"{key}.{os.getpid()}.{threading.get_ident()}.code"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        scratch.write_bytes(_digest(key, data) + data)
        scratch.replace(folder / f"{key}.code")
        # Keys are hashes, so this trims on one small write in sixteen.
        if key.startswith("0") or len(data) > MAX_BYTES / 500:
            trim(folder)
    with suppress(OSError):
        scratch.unlink()


def trim(folder: Path) -> None:
    """Drop the entries that were used longest ago, until the rest fit."""
    entries = sorted(((file.stat(), file) for file in folder.glob("*.code")), key=lambda entry: -entry[0].st_mtime)
    held = 0
    for status, file in entries:
        held += max(status.st_size, 4096)
        if held > MAX_BYTES:
            file.unlink(missing_ok=True)


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
