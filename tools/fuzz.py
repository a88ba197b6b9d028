"""Fuzzes the language with atheris: any text must give a result or a revdiff.Error.

python tools/fuzz.py -max_total_time=600
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["revdiff"]):
    from revdiff.api.evaluation import evaluate
    from revdiff.chain.op import BUILTINS
    from revdiff.errors import Error

HEADER = "g(u, k=2): k*u\nf(x=1.5, y=0, v=[1, 0, -2], A=[[1, 2, 3], [0, 4, -1]]): "
# Bytes from 128 up stand for these, so that most inputs get past the lexer.
WORDS = [
    *(f"{name}(" for name in BUILTINS),
    "axis=",
    "keepdims=",
    " and ",
    " or ",
    "not ",
    "inf",
    "1e308",
    "\n ",
    *"²⁻±−π（θ",
]


def run(data: bytes) -> None:
    options, body = data[0] if data else 0, data[1:]
    text = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in body)
    if options & 1:
        text = body.decode(errors="surrogateescape")
    try:
        mode = "forward" if options & 4 else "reverse"
        repr(evaluate(HEADER + text if options & 2 else text, mode=mode, hessian=bool(options & 8)))
    except Error as error:
        str(error)


def seed(folder: str) -> None:
    """Starts the search from a call of each function, and from each form of the language."""
    forms = [
        "v[1:]",
        "A[:, [0, -1]]",
        "A @ v",
        "a = 2x; a^y",
        "0 < x <= 2 or y",
        "[x, y]",
        "g(k=x, u=v)",
        "x\nf(x=1 +/- 2)",
    ]
    calls = [f"{name}({', '.join(['A', 'v', 'x'][: builtin.fewest])})" for name, builtin in BUILTINS.items()]
    for count, text in enumerate([*forms, *calls, "sum(A, axis=1)", "reshape(A, 3, -1)"]):
        Path(folder, str(count)).write_bytes(bytes([2 + 4 * (count % 4)]) + text.encode())


if __name__ == "__main__":
    corpus = tempfile.mkdtemp(prefix="revdiff-fuzz-")
    seed(corpus)
    atheris.Setup([*sys.argv, corpus], run)
    atheris.Fuzz()
