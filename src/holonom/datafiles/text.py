"""Reading a file's text as any editor saved it."""

import math
from contextlib import suppress
from pathlib import Path

from holonom import limits
from holonom.errors import InputError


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
