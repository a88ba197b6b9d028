"""Gives each name in a tree its meaning, and flattens the tree to instructions."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from revdiff.chain.op import BUILTINS, OPS, Builtin
from revdiff.chain.ops.layout import stack
from revdiff.chain.ops.linear_algebra import matmul
from revdiff.errors import FormulaError, LimitError, Source, Span, suggestion
from revdiff.syntax import constructs, paper
from revdiff.syntax.ambiguity import Ambiguities
from revdiff.syntax.definition import (
    MAX_LOOP_DEPTH,
    MAX_NODES,
    Action,
    Definition,
    Instruction,
    NamedValue,
    Parameter,
    Repetition,
)
from revdiff.syntax.equation_calls import EQUATIONS
from revdiff.syntax.loop_calls import LOOPS, is_loop, parts_of_loop, picked_state
from revdiff.syntax.scope import ANSWER, Scope
from revdiff.syntax.tree import Tree, unprimed

if TYPE_CHECKING:
    from revdiff.syntax.equation_resolver import Solution

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e, "inf": math.inf}
# What is called as a function is, but has names of its own.
FORMS = LOOPS | EQUATIONS

_UNARY = {"-": OPS["neg"], "not": OPS["logical_not"]}
_BINARY = {op.symbol: op for op in OPS.values() if op.symbol != op.name and op not in _UNARY.values()}
_BINARY |= {"**": _BINARY["^"], "≤": _BINARY["<="], "≥": _BINARY[">="], "≠": _BINARY["!="]}
# These take a bracketed list as if its items were the arguments.
_TAKE_LISTS = ("concat", "reshape", "transpose")


class Resolver:
    """Compiles one body. What `scope` gains later does not affect it.

    If it `may_be_free`, a name with no meaning is no error. It is put in `free`, with its first place, and
    the code is then of no use: the statement is compiled again with those names for parameters.
    """

    def __init__(
        self,
        source: Source,
        scope: Scope,
        name: str = "",
        parameters: Sequence[Parameter] = (),
        may_be_free: bool = False,
    ) -> None:
        self.tolerance = scope.tolerance
        self.free: dict[str, Span] = {}
        self.reached: dict[Parameter, int] = {}  # Where the text first leads to each that is inherited.
        self._scope, self._may_be_free = scope, may_be_free
        self._notes: list[tuple[str, Span]] = []
        self.solution: Solution | None = None  # The statement's differential equations.
        self.source = source
        self._functions = scope.functions
        self._name = name
        self._parameters = parameters
        self._slots = {parameter.name: slot for slot, parameter in enumerate(parameters)}
        self._slot_count = self._size = len(parameters)
        self._code: list[Instruction] = []
        self._pending: list[Tree | Instruction] = []
        self._ambiguities = Ambiguities(source)
        self._inherited: dict[Parameter, str] = {}
        self._has_loops, self._depth = False, 0
        self.used: list[int] = []  # The slots that are read, in order, each with those that it rests on.
        self._rests_on: dict[int, set[int]] = {}

        # For each parameter and local: the code that has it, and the instruction that stores it.
        self._origins: dict[int, tuple[list[Instruction], Instruction | None]] = dict.fromkeys(
            self._slots.values(), (self._code, None)
        )

    def add_local(self, name: Tree, value: Tree | None) -> None:
        """Without a value, it is what was scheduled last."""
        first = len(self.used)
        self.compile(value)
        self._rests_on[self._slot_count] = {slot for slot in self.used[first:] if slot < self._slot_count}
        self._code.append(("store", name.text, 1, self.span(name)))
        self._slots[name.text], self._origins[self._slot_count] = (
            self._slot_count,
            (self._code, self._code[-1]),
        )
        self._slot_count += 1

    def slot_of(self, name: str) -> int | None:
        return self._slots.get(name)

    def distinguish(self, name: Tree) -> None:
        """Two names may stand for one node, as in g(x, x), and a derivative must move only one."""
        if name.text in CONSTANTS and not self._is_value(name.text):
            raise FormulaError(f"'{name.text}' is a constant; make it a parameter", self.span(name))
        if name.text not in self._slots:
            if name.text in self._functions:
                raise FormulaError(f"'{name.text}' is a formula, and not a variable", self.span(name))
        elif origin := self._origins.pop(slot := self._slots[name.text], None):
            code, store = origin
            place = next((i + 1 for i, instruction in enumerate(code) if instruction is store), 0)
            code.insert(place, ("distinguish", slot, 0, self.span(name)))

    @contextmanager
    def body(self, call: Tree, names: Sequence[str]) -> Iterator[list[Instruction]]:
        """Gives the code that is compiled meanwhile. It has these names, and all those around it."""
        if self._depth == MAX_LOOP_DEPTH:
            raise LimitError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}", self.span(call))
        outer = self._code, self._pending, self._slots, self._slot_count, self._depth
        self._code, self._pending, self._depth = [], [], self._depth + 1
        self._slots = self._slots | {name: self._slot_count + i for i, name in enumerate(names)}
        self._slot_count += len(names)
        yield self._code
        self._code, self._pending, self._slots, self._slot_count, self._depth = outer
        self._origins = {slot: x for slot, x in self._origins.items() if slot < self._slot_count}
        self._rests_on = {slot: x for slot, x in self._rests_on.items() if slot < self._slot_count}

    def finish(self, result: Tree, span: Span) -> Definition:
        self.compile(result)
        if self._size > MAX_NODES:
            raise LimitError(f"this expands to {self._size:,} nodes, and the limit is {MAX_NODES:,}", span)
        return Definition(
            self._name,
            self._parameters,
            self._code,
            self._size,
            span,
            self._inherited,
            self._has_loops,
            notes=self._notes,
        )

    def compile(self, tree: Tree | None) -> None:
        pending, code = self._pending, self._code
        pending += [tree] if tree else []
        while pending:
            item = pending.pop()
            if isinstance(item, Tree):
                _VISITORS[item.kind](self, item)
            else:
                code.append(item)

    def span(self, tree: Tree) -> Span:
        return self.source, tree.start, tree.end

    def after(
        self, operands: Sequence[Tree], action: Action, payload: Any, span: Span, extra: int = 0
    ) -> None:
        """Schedules the operands, from left to right, and then the instruction that takes them, and
        `extra` entries more.
        """
        self._size += 1
        self._pending.append((action, payload, len(operands) + extra, span))
        self._pending += operands[::-1]

    def _number(self, tree: Tree) -> None:
        self._size += 1
        self._code.append(("number", float(tree.text), 0, (self.source, tree.start, tree.end)))

    def _variable(self, tree: Tree) -> None:
        name, span = tree.text, (self.source, tree.start, tree.end)
        if name in self._slots:
            self._code.append(("load", self._slots[name], 0, span))
            self.used += [self._slots[name], *self._rests_on.get(self._slots[name], ())]
        elif self.solution and self.solution.has(name):
            raise FormulaError(self.solution.why_not_a_value(name), span)
        elif named := self._scope.value(name):
            self._named(named, span)
        elif name in self._functions and self._functions[name].is_bare:
            self._call_definition(Tree("call", name, (), tree.start, tree.end), self._functions[name])
        elif name in CONSTANTS and name not in self._functions and name not in self._scope.failures:
            self.after((), "number", CONSTANTS[name], span)
        elif self._may_be_free and paper.may_be_variable(name) and not self._scope.knows(name):
            self.free[name] = min(self.free.get(name, span), span, key=lambda place: place[1])
        else:
            raise FormulaError(self._why_unknown(name, span), span)

    def _named(self, named: NamedValue, span: Span) -> None:
        assert named.value is not None
        for given in named.value.inherited:
            if isinstance(given, NamedValue) and given.name in self._slots:
                raise FormulaError(
                    f"'{named.name}' was worked out from an earlier '{given.name}', and will not follow "
                    f"this one; write its formula here, or give this '{given.name}' another name",
                    span,
                )
        self._inherit({named: named.name} if named.is_given else {}, span)
        self._inherit(named.value.inherited, span)
        self._has_loops |= named.value.has_loops
        self.after((), "named", named, span)

    def _inherit(self, labels: Mapping[Parameter, str], span: Span) -> None:
        self._inherited |= labels
        for parameter in labels:
            self.reached[parameter] = min(self.reached.get(parameter, span[1]), span[1])

    def _is_value(self, name: str) -> bool:
        return name in self._slots or name in self._scope.values

    def _is_function(self, name: str) -> bool:
        """Whether it can mean nothing else."""
        if self._is_value(name):
            return False
        if name in self._functions:
            return not self._functions[name].is_bare
        return name.lower() in BUILTINS and not paper.may_be_variable(name)

    def _why_unknown(self, name: str, span: Span) -> str:
        if failure := self._scope.failure(name):
            return failure
        if (stem := unprimed(name)[0]) != name and stem not in self._functions and stem not in BUILTINS:
            return f"'{name}' has no equation; write diff(formula, x) for a derivative, or transpose({stem})"
        if stem in self._functions or (stem.lower() in BUILTINS and not paper.may_be_variable(stem)):
            return f"'{name}' is a function, and needs its argument in round brackets"
        if name == ANSWER:
            return f"'{ANSWER}' is the last result, and there is none with a value"
        known = self._slots.keys() | self._scope.values.keys()
        if product := paper.as_product(span, known | CONSTANTS.keys()):
            return f"unknown name '{name}'; did you mean {product}?"
        header = f"{self._name or 'f'}({'…, ' * bool(self._parameters)}{name[:40]}=1)"
        return f"unknown name '{name[:40]}'" + (
            suggestion(name, known) or f"; make it a parameter, as in {header}: …"
        )

    def _text(self, tree: Tree) -> None:
        raise FormulaError("a formula has numbers, and no text in quotes", self.span(tree))

    def _measured(self, tree: Tree) -> None:
        raise FormulaError(
            "an uncertainty follows a parameter's value in a header, as in f(x=1 ± 0.1), or a named value "
            "on a line of its own, as in x = 1 ± 0.1",
            (self.source, tree.mark, tree.end),
        )

    def _radical(self, tree: Tree) -> None:
        self._ambiguities.check_radical(tree)
        self.after(tree.children, "apply", OPS["sqrt"], self.span(tree))

    def _postfix(self, tree: Tree) -> None:
        (operand,) = tree.children
        if tree.text == "°":
            degree = Tree("number", repr(math.pi / 180), (), tree.end - 1, tree.end)
            self.after([operand, degree], "apply", _BINARY["*"], self.span(tree))
        elif operand.kind == "postfix" and operand.text == "!":
            raise FormulaError("there is no double factorial; prod over a counter gives one", self.span(tree))
        else:
            self.after(
                [operand], "build", partial(constructs.call, BUILTINS["factorial"], []), self.span(tree)
            )

    def _unary(self, tree: Tree) -> None:
        if tree.text == "+":
            self._pending += tree.children
        else:
            self.after(
                tree.children,
                "apply",
                _UNARY[tree.text],
                (self.source, tree.mark, tree.mark + len(tree.text)),
            )

    def _binary(self, tree: Tree) -> None:
        span = (self.source, tree.mark, tree.mark + len(tree.text))
        if tree.text == "/":
            paper.read_function_powers(tree.children[1], self._is_function)
            self._ambiguities.check_quotient(tree)
        if tree.text == "@":
            self.after(tree.children, "build", matmul, span)
        else:
            self.after(tree.children, "apply", _BINARY[tree.text], span)

    def _juxtaposed(self, tree: Tree) -> None:
        paper.read_function_powers(tree, self._is_function)
        if tree.kind != "juxtaposed":
            self._pending.append(tree)
            return
        self._ambiguities.check_product(tree, self._is_function)
        self.after(tree.children, "apply", _BINARY["*"], self.span(tree))

    def _raised(self, tree: Tree) -> None:
        self.after(tree.children, "apply", _BINARY["^"], self.span(tree))

    def _comparison(self, tree: Tree) -> None:
        links = [(_BINARY[operator.text], self.span(operator)) for operator in tree.children[1::2]]
        self._size += 2 * len(links) - 2
        self.after(tree.children[::2], "build", partial(constructs.compare, links), self.span(tree))

    def _group(self, tree: Tree) -> None:
        self._pending += tree.children

    def _tuple(self, tree: Tree) -> None:
        raise FormulaError(
            "a list goes in square brackets, as in [1, 2]; a decimal point is '.'", self.span(tree)
        )

    def _literal(self, tree: Tree) -> None:
        self._ambiguities.check_list(tree)
        if len(tree.children) == 1 and tree.children[0].kind == "juxtaposed":
            left, right = tree.children[0].children
            self._notes += [("this list has one item, a product; commas part items", self.span(tree))] * (
                left.end < right.start
            )
        self.after(tree.children, "build", lambda m, *items: stack(m, items), self.span(tree))

    def _index(self, tree: Tree) -> None:
        target, *items = tree.children
        span = (self.source, tree.mark, tree.end)
        if target.kind == "number":
            raise FormulaError(f"a number cannot be indexed; for a product write {target.text}*[…]", span)
        if target.kind == "name" and self._may_be_free and not self._is_value(target.text):
            paper.check_indexed(target.text, self.span(target))
        if self._is_loop(target) and (pick := picked_state(target, items)) is not None:
            self._loop(target, pick)
            return
        patterns = [item.text if item.kind == "slice" else "x" for item in items]
        operands = [part for item in items for part in (item.children if item.kind == "slice" else [item])]
        self.after([target, *operands], "build", partial(constructs.index, patterns), span)

    def _call(self, tree: Tree) -> None:
        name, span = tree.text, (self.source, tree.start, tree.start + len(tree.text))
        if self.solution and self.solution.has(name):
            self.solution.resolve(tree)
            return
        if name[-1] == "'":
            from revdiff.syntax.equation_resolver import resolve_primes

            resolve_primes(self, tree, unprimed(name)[0])
            return
        is_constant = name in CONSTANTS and name not in self._functions and name != self._name
        if is_constant or name in self._slots or (name in self._scope.values and name != self._name):
            raise FormulaError(f"'{name}' is a value here, not a function", span)
        if name == self._name:
            raise FormulaError(f"'{name}' calls itself, and functions do not recurse", span)
        if name in self._functions:
            self._call_definition(tree, self._functions[name])
        elif self._is_loop(tree):
            self._loop(tree, None)
        elif name.lower() in EQUATIONS:
            from revdiff.syntax.equation_resolver import resolve_call

            resolve_call(self, tree)
        elif name.lower() in BUILTINS:
            self._call_builtin(tree, BUILTINS[name.lower()])
            self._notes += [(note, span) for note in paper.spreadsheet_notes(tree)]
        else:
            hint = suggestion(name, self._functions) or paper.slip(name, [*BUILTINS, *FORMS])
            hint = hint or "; for a product, put * before the bracket" * (len(name) == 1)
            raise FormulaError(self._scope.failure(name) or f"unknown function '{name[:40]}'{hint}", span)

    def _is_loop(self, tree: Tree) -> bool:
        is_hidden = tree.text in self._functions or self._is_value(tree.text) or tree.text == self._name
        return tree.kind == "call" and not is_hidden and is_loop(tree)

    def _loop(self, call: Tree, pick: int | None) -> None:
        steps, counter, states = parts_of_loop(self.source, call)
        with self.body(call, [x.text for x in (counter, *states)]) as code:
            for step in steps:
                self.compile(step)
        kind = call.text.lower()
        loop = Repetition(kind, counter.text, [x.text for x in states] or [""] * (kind == "prod"), pick, code)
        self._has_loops = True
        self.after([*counter.children, *(x.children[1] for x in states)], "repeat", loop, self.span(call))

    def _marked(self, tree: Tree) -> None:
        self.after(tree.children, "mark", None, self.span(tree))

    def _counter(self, tree: Tree) -> None:
        raise FormulaError(
            f"only {', '.join(LOOPS)}, integral and root take a range such as this", self.span(tree)
        )

    def _arguments(self, call: Tree, allowed: Collection[str]) -> tuple[list[Tree], dict[str, Tree]]:
        positional: list[Tree] = []
        keywords: dict[str, Tree] = {}
        for argument in call.children:
            if argument.kind == "counter":
                self._counter(argument)
            if argument.kind != "keyword":
                if keywords:
                    raise FormulaError(
                        "this argument follows a named one, so it needs a name", self.span(argument)
                    )
                positional.append(argument)
                continue
            name = argument_name(self.source, call, argument, allowed, keywords)
            if argument.children[1].kind == "measured":
                raise FormulaError("an uncertainty belongs in a header, not in a call", self.span(argument))
            keywords[name] = argument.children[1]
        return positional, keywords

    def _call_definition(self, tree: Tree, callee: Definition) -> None:
        slots = {name: slot for slot, name in enumerate(callee.names)}
        positional, keywords = self._arguments(
            tree, set(callee.names[sum(a.kind != "keyword" for a in tree.children) :])
        )
        for name in callee.names[len(positional) :] if callee.is_bare else ():
            keywords.setdefault(name, Tree("name", name, (), tree.start, tree.end))
        given = [*range(len(positional)), *(slots[name] for name in keywords)]
        omitted = sorted(set(slots.values()) - set(given))
        defaults = [callee.parameters[slot].value for slot in omitted]
        if len(positional) > len(slots) or None in defaults:
            raise self._wrong_count(tree, f"{callee.name}({', '.join(callee.names[:12])})")
        span = self.span(tree)
        self._size += callee.size - len(slots) + sum(default.size for default in defaults if default)
        self._pending.append(("call", (callee, given + omitted), len(slots), span))
        self._inherit(callee.inherited, span)
        self._has_loops |= callee.has_loops
        for parameter in (callee.parameters[slot] for slot in reversed(omitted)):
            assert parameter.value is not None
            self._inherit(parameter.value.inherited, span)
            if isinstance(parameter, NamedValue):
                self._inherit({parameter: parameter.name}, span)
                self._pending.append(("named", parameter, 0, span))
                continue
            if parameter.sigma:
                self._inherited[parameter] = f"{callee.name}.{parameter.name}"
                self._pending.append(("noise", parameter, 1, span))
            self._pending.append(("call", (parameter.value, []), 0, span))
        self._pending += [*positional, *keywords.values()][::-1]

    def _call_builtin(self, tree: Tree, builtin: Builtin) -> None:
        positional, keywords = self._arguments(tree, builtin.keywords)
        lists = ("tuple", "literal")
        if (
            builtin.name in _TAKE_LISTS
            and len(positional) == (builtin.values or 0) + 1
            and positional[-1].kind in lists
        ):
            positional[-1:] = positional[-1].children
        if len(positional) == 2 and builtin.most == 1 and "axis" in builtin.keywords - keywords.keys():
            keywords["axis"] = positional.pop()
        if len(positional) < builtin.fewest or len(positional) > (builtin.most or len(positional)):
            raise self._wrong_count(tree, builtin.signature)
        for value in keywords.values():
            if value.kind == "tuple":
                value.kind = "literal"
        if builtin.op:
            self.after(positional, "apply", builtin.op, self.span(tree))
        else:
            build = partial(constructs.call, builtin, list(keywords))
            self.after([*positional, *keywords.values()], "build", build, self.span(tree))

    def _wrong_count(self, tree: Tree, signature: str) -> FormulaError:
        count = len(tree.children)
        return FormulaError(f"{signature} cannot take {count} argument{'s' * (count != 1)}", self.span(tree))


def argument_name(
    source: Source, call: Tree, argument: Tree, allowed: Collection[str], taken: Collection[str]
) -> str:
    """The name of a keyword argument, if the call may still be given it."""
    name = argument.children[0]
    span = (source, name.start, name.end)
    if name.text in taken:
        raise FormulaError(f"'{name.text}' is given twice", span)
    if name.text not in allowed:
        hint = suggestion(name.text, allowed) or "; write == to compare" * (call.text.lower() in BUILTINS)
        raise FormulaError(f"{call.text} has no parameter '{name.text}' to set{hint}", span)
    return name.text


_VISITORS: dict[str, Callable[[Resolver, Tree], None]] = {
    "number": Resolver._number,
    "name": Resolver._variable,
    "unary": Resolver._unary,
    "binary": Resolver._binary,
    "juxtaposed": Resolver._juxtaposed,
    "raised": Resolver._raised,
    "comparison": Resolver._comparison,
    "group": Resolver._group,
    "tuple": Resolver._tuple,
    "literal": Resolver._literal,
    "index": Resolver._index,
    "call": Resolver._call,
    "marked": Resolver._marked,
    "text": Resolver._text,
    "measured": Resolver._measured,
    "radical": Resolver._radical,
    "postfix": Resolver._postfix,
}
