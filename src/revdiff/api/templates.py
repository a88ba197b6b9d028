"""Statements that differ only in their numbers share one chain, which runs on columns of those numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import e, isfinite
from typing import Any, NamedTuple

from revdiff.calculus.derivatives import Mode, cheaper_mode, jacobian
from revdiff.calculus.linearization import Linearization
from revdiff.chain.op import CONSTANT, PARAMETER, Value
from revdiff.errors import Error, Source
from revdiff.formula import Formula, Wrt, wrt_positions
from revdiff.interpret.columns import COLUMNS, Column, numbers_of
from revdiff.syntax.statement import read_statement
from revdiff.transforms.stable import TELLING_NUMBERS
from revdiff.workspace import Workspace

_EXPONENTIALS = ("exp", "sigmoid")  # Every stable form has one, or a power of e.


class Rows(NamedTuple):
    """Each row has a statement's value, its partials in `wrt` and its point; or is None, if that statement
    has something to be said about it.
    """

    formula: Formula
    wrt: Sequence[str]
    rows: Iterator[tuple[float, ...] | None]


def _trial(workspace: Workspace, pieces: Sequence[str], blanks: Sequence[int], base: float) -> Any:
    """Reads it with an unusual number in each blank. It gives the formula and its chain, and for each node
    the blank that it stands for, or else what it computes.
    """
    filled, places = list(pieces), {base + count / 1024: count for count in range(len(blanks))}
    for number, count in places.items():
        filled[blanks[count]] = repr(number)
    formula = Formula(read_statement(Source("".join(filled)), workspace.scope).definition)
    point = formula.inputs()
    chain, inputs = formula.chain(point), iter(point)
    if formula.uncertain or formula.definition.notes or not chain.is_scalar:
        return None
    numbers = {x: next(inputs) if x.op is PARAMETER else x.settings[0] for x in chain.nodes if not x.args}
    outline = [
        (x.op, [arg.number for arg in x.args], x.settings) if x.args else places.get(numbers[x], [numbers[x]])
        for x in chain.nodes
    ]
    return formula, chain, outline


def _may_be_rewritten(constants: Sequence[Value], count: int) -> list[bool]:
    """Where a stable form could match one statement and not the others: it looks for equal numbers."""
    fixed = {*TELLING_NUMBERS, *(abs(x) for x in constants if not isinstance(x, Column))}
    rows = zip(*(map(abs, x.numbers) for x in constants if isinstance(x, Column)), strict=True)
    return [len({*row} - fixed) < len(row) for row in rows] or [False] * count


def evaluate_alike(
    workspace: Workspace,
    pieces: Sequence[str],
    blanks: Mapping[int, Sequence[str]],
    wrt: Wrt,
    mode: Mode | None,
) -> Rows | None:
    """`blanks` has the numbers that take the place of some pieces of the text, statement by statement.

    It gives None unless two trials show that the chain is the same whatever they are.
    """
    if not blanks or workspace.scope.point:
        return None
    try:
        first, second = (_trial(workspace, pieces, list(blanks), base) for base in (7654.1234567, 98765.4321))
        if not (first and second and first[2] == second[2]):
            return None
        formula, chain, outline = first
        positions = wrt_positions(wrt if formula.name else None, formula.parameters, formula.name)
    except Error:
        return None
    columns = [Column(list(map(float, texts))) for texts in blanks.values()]
    values: list[Value] = []
    count, doubts = len(columns[0].numbers), []
    for node, item in zip(chain.nodes, outline, strict=True):
        if not node.args:
            values.append(columns[item] if isinstance(item, int) else item[0])
            continue
        operands = [values[arg.number] for arg in node.args]
        values.append(COLUMNS[node.op](*operands, *node.settings))
        if node.op.kink:
            doubts.append(numbers_of(node.op.kink(COLUMNS, *operands, values[-1], *node.settings), count))
    constants = [values[node.number] for node in chain.nodes if node.op is CONSTANT]
    has_e = any(e in numbers_of(x, 1) for x in constants)
    if has_e or any(node.op.name in _EXPONENTIALS for node in chain.nodes):
        doubts.append(_may_be_rewritten(constants, count))
    varied = [chain.parameters[position] for position in positions]
    at = Linearization(chain, COLUMNS, values, varied, masked=False)
    try:
        (partials,) = jacobian(at, mode or cheaper_mode(chain.outputs, varied))
    except Error:  # A partial is not offered.
        return None
    found = [values[-1], *partials, *values[: len(chain.parameters)]]
    rows = zip(*(numbers_of(x, count) for x in found), strict=True)
    are_doubted = map(any, zip([False] * count, *doubts, strict=True))
    clean = (
        row if isfinite(sum(row)) and not is_doubted else None
        for row, is_doubted in zip(rows, are_doubted, strict=True)
    )
    return Rows(formula, [node.name for node in varied], clean)
