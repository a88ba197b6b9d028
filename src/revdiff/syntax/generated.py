"""The parser that Lark generates from the grammar.

Importing Lark takes longer than all else that a one-off formula needs. Its stand-alone form holds just the
LALR parser and this grammar's tables, so that is generated once and kept in the user's cache folder.
"""

from __future__ import annotations

import marshal
import os
import sys
import zlib
from contextlib import suppress
from importlib import import_module
from types import CodeType, ModuleType

from platformdirs import user_cache_dir

from revdiff.errors import Error

_NAME = "revdiff.grammar.parser"


def _generate(grammar: str) -> CodeType:
    from io import StringIO

    from lark import Lark
    from lark.tools.standalone import gen_standalone

    text = StringIO()
    gen_standalone(Lark(grammar, parser="lalr", lexer="basic", maybe_placeholders=False), out=text)  # type: ignore[no-untyped-call]
    # Working out its annotations would take longer than the rest of loading it.
    return compile(f"from __future__ import annotations\n{text.getvalue()}", _NAME, "exec", optimize=2)


def _code(grammar: str) -> CodeType:
    path = os.path.join(
        user_cache_dir("revdiff"), f"parser-{zlib.crc32(grammar.encode()):08x}.{sys.implementation.cache_tag}"
    )
    with suppress(OSError, EOFError, ValueError, TypeError), open(path, "rb") as file:
        code: CodeType = marshal.loads(file.read())
        return code
    from revdiff.files import whole_file

    code = _generate(grammar)
    with suppress(OSError, Error):  # Without a cache it is only slower to start.
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with whole_file(path) as draft, open(draft, "wb") as new:
            marshal.dump(code, new)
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
