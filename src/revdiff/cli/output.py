"""Sends a command's product to its `-o` file, or to standard output."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path

from revdiff.files import whole_file


def write_file(path: str, content: str | bytes, inputs: Iterable[str] = ()) -> None:
    with whole_file(path, inputs) as draft:
        Path(draft).write_bytes(
            f"{content}\n".encode(errors="replace") if isinstance(content, str) else content
        )


def deliver(content: str | bytes, options: argparse.Namespace) -> None:
    if options.output in (None, "-"):
        print(content)
    else:
        write_file(options.output, content, [options.file] if options.file else [])
