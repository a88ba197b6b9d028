"""Reading and writing files, with failures as errors that name the file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from revdiff.errors import DataError

WINDOWS_ENCODING = "cp1252"


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot {action} {path}: {error.strerror or error}") from None


def encoding_of(data: bytes, path: str, is_whole: bool = True) -> str:
    from charset_normalizer import from_bytes

    if not is_whole:  # Cut it between two characters.
        data = data[: next((end for end in range(len(data) // 2 * 2 - 2, 0, -2) if data[end] < 0x80), None)]
    found = from_bytes(
        data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "utf_16_le", WINDOWS_ENCODING]
    ).best()
    if found is None:
        raise DataError(f"{path} is not a text file in Unicode or Windows-1252; save it as UTF-8")
    return found.encoding


def read_text(path: str) -> str:
    with reporting("read", path), open(path, "rb") as file:
        data = file.read()
    return data.decode(encoding_of(data, path))


@contextmanager
def whole_file(path: str, inputs: Iterable[str] = ()) -> Iterator[str]:
    """Gives a path to write to. The file appears at `path` only if the block ends well."""
    if not os.path.basename(path):
        raise DataError(f"cannot write '{path}': give a file's name")
    for source in inputs:
        if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise DataError(f"{path} is an input; write the output to another file")
    with reporting("write", path):
        if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe cannot be replaced.
            yield path
            return
        folder, name = os.path.split(target := os.path.realpath(path))
        draft = os.path.join(folder, f".{os.urandom(6).hex()}-{name[-100:]}")
        # Made now, so that a bad path fails before the work, and no more readable than the file it replaces.
        mode = os.stat(target).st_mode & 0o777 if os.path.exists(target) else 0o666
        os.close(os.open(draft, os.O_CREAT | os.O_EXCL, mode))
        try:
            yield draft
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)
