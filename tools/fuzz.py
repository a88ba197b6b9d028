"""Fuzzes the language with atheris: any text must give a result or a revdiff.Error.

python tools/fuzz.py -max_total_time=600
"""

import sys

import atheris

with atheris.instrument_imports(include=["revdiff"]):
    from revdiff.chain.op import BUILTINS
    from revdiff.engine.evaluation import evaluate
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


if __name__ == "__main__":
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
