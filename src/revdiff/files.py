"""Reading and writing files, with failures as errors that name the file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from revdiff.errors import DataError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot {action} {path}: {error.strerror or error}") from None


def recognized(data: bytes, path: str) -> CharsetMatch:
    """The bytes as text, with the name of their encoding."""
    from charset_normalizer import from_bytes

    text = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise DataError(f"{path} is not a text file")
    return text


def read_text(path: str) -> str:
    with reporting("read", path), open(path, "rb") as file:
        return str(recognized(file.read(), path))


@contextmanager
def whole_file(path: str, inputs: Iterable[str] = ()) -> Iterator[str]:
    """Gives a path to write to. The file appears at `path` only if the block ends well."""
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
