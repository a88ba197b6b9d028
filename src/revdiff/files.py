"""Reading and writing files, with failures as errors that name the file."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from revdiff.errors import ArgumentError, DataError

WINDOWS_ENCODING = "cp1252"
_NOT_ASCII = bytes(range(128, 256))
_LONGEST_LINE = 2**26


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot {action} {path}: {error.strerror or error}") from None


def _encoding_of(data: bytes) -> str:
    """That of a byte order mark, else UTF-8 if it is valid, else Windows-1252."""
    from bs4 import UnicodeDammit

    # Latin-1 takes any bytes, and the text is never empty, so the library does not go on to guess.
    found = UnicodeDammit(data + b"\n\n", user_encodings=["utf-8", WINDOWS_ENCODING, "latin-1"])
    return found.detector.sniffed_encoding or str(found.original_encoding).replace(
        "latin-1", WINDOWS_ENCODING
    )


class DecodedText:
    """Iterating gives `chunks` of bytes as pieces of whole lines, each line ending with \\n."""

    def __init__(
        self,
        chunks: Iterable[bytes],
        name: str,
        encoding: str | None = None,
        advice: str = "save it as UTF-8",
    ) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "ascii")  # Unlike `codecs`, it takes only text's.
        except LookupError:
            raise ArgumentError(
                f"there is no encoding '{encoding}'; try utf-8, cp1251 or shift_jis"
            ) from None
        self.encoding = encoding  # If none is given, it is open for as long as the text is ASCII.
        self._chunks, self._name, self._advice = chain(chunks, [b""]), name, advice

    def _decoded(self) -> Iterator[str]:
        data, decoder = b"", None
        for chunk in self._chunks:
            data += chunk
            whole = data.rstrip(_NOT_ASCII) if chunk else data  # A chunk may end inside a character.
            if not self.encoding and whole.isascii():
                yield whole.decode()
                data = data[len(whole) :]
                continue
            self.encoding = self.encoding or _encoding_of(whole)
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
            try:
                yield decoder.decode(data, final=not chunk)
            except UnicodeError as error:
                near = getattr(error, "object", b"")[max(0, getattr(error, "start", 0) - 20) :][:30]
                raise DataError(
                    f"{self._name} is not a text file in {self.encoding}, near {near!r}; {self._advice}"
                ) from None
            data = b""

    def __iter__(self) -> Iterator[str]:
        newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
        allows_nul = bool(self.encoding)
        for text in self._decoded():
            if "\0" in text and not allows_nul:
                raise DataError(
                    f"{self._name} has NUL bytes, so it is not a text file, or is UTF-16 with no byte order "
                    f"mark; {self._advice}"
                )
            text = rest + newlines.decode(text).replace("\ufeff", "")
            if len(text) - (end := text.rfind("\n") + 1) > _LONGEST_LINE:
                raise DataError(f"{self._name} has a line of more than {_LONGEST_LINE:,} characters")
            rest = text[end:]
            if end:
                yield text[:end]
        if rest := rest + newlines.decode("", final=True):
            yield rest.removesuffix("\n") + "\n"


def read_text(path: str) -> str:
    with reporting("read", path), open(path, "rb") as file:
        return "".join(DecodedText([file.read()], path))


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
