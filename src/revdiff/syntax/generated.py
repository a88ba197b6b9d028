"""The parser that Lark generates from the grammar.

Importing Lark takes longer than all else that a one-off formula needs. Its stand-alone form holds just the
LALR parser and this grammar's tables, so that is generated once and kept in the user's cache folder.
"""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, source_hash
from types import CodeType, ModuleType

from platformdirs import user_cache_dir

from revdiff import __version__

_NAME = "revdiff.grammar.parser"
_HASH_BYTES = 8


def _generate(grammar: str) -> CodeType:
    from io import StringIO

    from lark import Lark
    from lark.tools.standalone import gen_standalone

    text = StringIO()
    gen_standalone(Lark(grammar, parser="lalr", lexer="basic", maybe_placeholders=False), out=text)  # type: ignore[no-untyped-call]
    # Working out its annotations would take longer than the rest of loading it.
    return compile(f"from __future__ import annotations\n{text.getvalue()}", _NAME, "exec", optimize=2)


def _cache_path(grammar: str) -> str | None:
    """Named for all that the code depends on. Lark's first file holds its version, and `source_hash`
    depends on Python's.
    """
    lark = find_spec("lark")
    with suppress(OSError, RuntimeError):  # With no home, platformdirs raises, or leaves the ~ as it is.
        if lark and lark.origin and os.path.isabs(folder := user_cache_dir("revdiff")):
            with open(lark.origin, "rb") as file:
                key = source_hash(f"{__version__} {grammar}".encode() + file.read())
            return os.path.join(folder, f"parser-{key.hex()}.{sys.implementation.cache_tag}")
    return None


def _checksum(path: str, payload: bytes) -> bytes:
    return source_hash(os.path.basename(path).encode() + payload)


def _load(path: str) -> CodeType | None:
    """Only what is whole, and what no other user could have written."""
    # Neither a link nor a pipe that was put in its place is followed or waited for.
    wary = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with suppress(OSError), open(path, "rb", opener=lambda name, flags: os.open(name, flags | wary)) as file:
        status = os.fstat(file.fileno())
        if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
            return None
        checksum, payload = file.read(_HASH_BYTES), file.read()
        if checksum and checksum == _checksum(path, payload):
            code: CodeType = marshal.loads(payload)
            return code
    return None


def _store(path: str, code: CodeType) -> None:
    """Replaces whatever is there. `whole_file` would follow a link, and keep a mode that is too open."""
    from tempfile import TemporaryDirectory

    payload, folder = marshal.dumps(code), os.path.dirname(path)
    with suppress(OSError):  # Without a cache it is only slower to start.
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with TemporaryDirectory(dir=folder) as private:
            with open(draft := os.path.join(private, "draft"), "wb") as file:
                file.write(_checksum(path, payload) + payload)
            os.chmod(draft, 0o600)
            os.replace(draft, path)


def _code(grammar: str) -> CodeType:
    path = _cache_path(grammar)
    if path and (code := _load(path)):
        return code
    code = _generate(grammar)
    if path:
        _store(path, code)
    return code


def generated_parser() -> ModuleType:
    """A module with `Lark_StandAlone`, and Lark's own exceptions."""
    with open(
        os.path.join(import_module("revdiff.grammar").__path__[0], "revdiff.lark"), encoding="utf-8"
    ) as file:
        code = _code(file.read())
    module = sys.modules[_NAME] = ModuleType(_NAME)
    exec(code, vars(module))
    return module
