"""Reading and writing files, with failures as errors that name the file."""

from __future__ import annotations

import codecs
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
    """The Unicode form that the first bytes show, or else Windows-1252."""
    from json import detect_encoding

    for encoding in (detect_encoding(data), WINDOWS_ENCODING):
        with suppress(UnicodeError):
            codecs.getincrementaldecoder(encoding)().decode(data, final=is_whole)
            return encoding
    raise DataError(f"{path} is not a text file in Unicode or Windows-1252; save it as UTF-8")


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
