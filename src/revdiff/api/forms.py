"""A Python function for one form of call. It gives what the plain function gives now, or raises."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from revdiff.api.devices import is_on_gpu
from revdiff.api.subject import SPARSE, Answer, Question, Subject
from revdiff.chain.body import Body
from revdiff.chain.nodes import Chain
from revdiff.chain.shapes import Shape, shape_of
from revdiff.errors import TracingError
from revdiff.interpret.values import real_array
from revdiff.tracing.calls import Transcript, transcript_of, warn_constant
from revdiff.tracing.chains import comparable
from revdiff.tracing.chance import readings_in
from revdiff.tracing.containers import (
    Nesting,
    flatten,
    is_record,
    leaf_names,
    leaves_like,
    leaves_of,
    rebuild,
)
from revdiff.tracing.kinds import Kind
from revdiff.tracing.numpy.linalg import MatrixError
from revdiff.tracing.numpy.sparse import is_sparse
from revdiff.tracing.packing import (
    is_stackable,
    pack,
    packed,
    unpacked,
    unpacked_answer,
    with_aux,
)
from revdiff.tracing.records import Handle
from revdiff.tracing.specimens import with_kind
from revdiff.tracing.traced import disguise
from revdiff.tracing.watch import Watch

_MOST_REMEMBERED = 64
_NO_KEYWORDS = flatten({}, [])
# A function that can reach chance or a clock is traced again until about this many nodes are, to compare.
_NODES_RETRACED, _MOST_RETRACES = 2000, 20
_AS_ARGUMENT = "which compile would freeze; pass it as an argument"
_DIFFERS = "would give another value if compiled"
_WHY_INTEGERS = (
    "its integers wrap round, are cut to whole numbers, or have more digits than float64; "
    "pass floats, or subtract an offset first"
)
_WHY_ARITHMETIC = (
    "it catches an error of arithmetic here, or rounding decides a tie; use np.where, np.round or float64"
)
_WHY_NAN = (
    "it skips a NaN as pandas does, handles a LinAlgError, or has a NaN or an infinity in np.array([a, b]); "
    "drop the NaN, use np.stack, or use revdiff.grad uncompiled"
)


class Fixed(NamedTuple):
    """A leaf that is part of the transcript, such as a count, an option or a function."""

    value: Any
    kind: type  # For 1 == True, as a key.


class Form(NamedTuple):
    """All about a call but its shapes and its numbers. The keyword arguments are the last nesting."""

    nestings: tuple[Nesting, ...]
    leaves: tuple[Fixed | Kind, ...]
    scattered: tuple[int, ...]  # The traced leaves that are not held row by row.

    def tests(self, inputs: Sequence[Any], names: dict[str, Any], extra: int) -> tuple[list[str], str]:
        """Python that tests whether `args` have this form, and that lists their traced leaves.

        What it refers to is added to `names`.
        """

        def named(x: Any) -> str:
            names[name := f"n{len(names)}"] = x
            return name

        tests, traced = [f"len(args) == {len(self.nestings) - 1 + extra}"], []
        roles, types = iter(self.leaves), map(type, inputs)
        pending = [(f"args[{i}]", nesting) for i, nesting in enumerate(self.nestings[:-1])][::-1]
        while pending:
            place, nesting = pending.pop()
            if nesting is not None:
                kind, keys, parts = nesting
                tests.append(f"type({place}) is {named(kind)}")
                if is_record(kind):
                    pending += [(f"{place}.{key}", x) for key, x in zip(keys or (), parts, strict=True)][::-1]
                    continue
                if kind is not type(None):
                    tests.append(
                        f"tuple({place}) == {named(keys)}" if keys else f"len({place}) == {len(parts)}"
                    )
                pending += [(f"{place}[{named(keys[i]) if keys else i}]", x) for i, x in enumerate(parts)][
                    ::-1
                ]
            elif type(role := next(roles)) is Fixed:
                tests.append(f"type({place}) is {named(role.kind)} and {place} == {named(role.value)}")
            else:
                tests.append(f"type({place}) is {named(next(types))}")
                traced.append(place)
        return tests, ", ".join(traced)


class Specialization:
    """`whole` is the function of the arguments themselves. If it `is_variadic`, the last is `*args`."""

    def __init__(
        self, name: str, function: Any, is_variadic: bool, has_aux: bool, form: Form, whole: Subject
    ) -> None:
        self.form, self._has_aux = form, has_aux
        self._name = name
        self._function = function
        self._is_variadic = is_variadic
        self._roots = [function, *(leaf.value for leaf in form.leaves if type(leaf) is Fixed)]
        self._watch = Watch(self._roots)
        self._is_restless = False  # Whether a clock or chance may reach the result.
        self._transcripts: dict[tuple[Shape, ...], Transcript | None] = {}  # None if it cannot be traced.
        groups = list(map(leaf_names, form.nestings, [*whole.parameters, "keywords"]))
        roles = dict(zip((name for group in groups for name in group), form.leaves, strict=True))
        self._kinds = {name: role for name, role in roles.items() if type(role) is Kind}
        places = {name: place for place, name in enumerate(self._kinds)}
        varied = [name for position in whole.wrt for name in groups[position]]
        self._is_traced, self._is_bare = [name in places for name in varied], whole.is_bare
        self._is_flat = form.nestings[:-1] == (None,) * len(places) and len(places) == len(roles)
        nestings = tuple(form.nestings[position] for position in whole.wrt)
        self._varied = nestings[0] if whole.is_bare else (tuple, None, nestings)
        wrt, is_bare = [places[name] for name in varied if name in places], whole.is_bare and self._is_flat
        self._subject = replace(whole, chain=self._chain, parameters=list(places), wrt=wrt, is_bare=is_bare)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._transcripts.clear()
        self._subject = replace(self._subject)
        self._misfits = replace(self._subject, chain=self._misfit_chain, wrt=[], is_bare=False)
        self._aux = replace(self._misfits, chain=self._aux_chain)
        self._shortcuts: dict[Any, Any] = {}

    def is_current(self) -> bool:
        """Whether all that the function reads is as it was traced."""
        if self._watch.holds():
            return True
        before, self._watch = self._watch, Watch(self._roots)
        self._shortcuts.clear()
        return before.state == self._watch.state

    def _shapes(self, question: Question, inputs: Sequence[Any]) -> tuple[Shape, ...]:
        if question.method == "map":
            return ((),) * len(inputs)
        return tuple(map(_shape, inputs, self._kinds))

    def can_trace(self, question: Question, inputs: Sequence[Any]) -> bool:
        if (shapes := self._shapes(question, inputs)) not in self._transcripts:
            try:
                self._transcript(shapes)
            except Exception:
                # What wants a true int fails in its own way. Any other fault recurs with ints fixed.
                self._transcripts[shapes] = None
        return self._transcripts[shapes] is not None

    def _of_leaves(self, *inputs: Any) -> Any:
        remaining = map(disguise, inputs)
        leaves = (role.value if type(role) is Fixed else next(remaining) for role in self.form.leaves)
        *args, keywords = [rebuild(nesting, leaves) for nesting in self.form.nestings]
        return (
            self._function(*args[:-1], *args[-1], **keywords)
            if self._is_variadic
            else self._function(*args, **keywords)
        )

    def _chain(self, shapes: Sequence[Shape]) -> Chain:
        return self._transcript(shapes).chain

    def _misfit_chain(self, shapes: Sequence[Shape]) -> Chain:
        chain = self._transcript(shapes).misfits
        assert chain is not None
        return chain

    def _aux_chain(self, shapes: Sequence[Shape]) -> Chain:
        aux = self._transcript(shapes).aux
        assert aux is not None
        return aux[0]

    def _transcript(self, shapes: Sequence[Shape]) -> Transcript:
        if (transcript := self._transcripts.get(tuple(shapes))) is None:
            transcript = self._steady_trace(shapes)
            if len(self._transcripts) >= _MOST_REMEMBERED:
                self._transcripts.clear()
            self._transcripts[tuple(shapes)] = transcript
            chain = transcript.chain
            if chain.parameters and set(chain.parameters).isdisjoint(
                x for node in chain.nodes for x in node.args
            ):
                warn_constant(self._name)
        return transcript

    def _trace(self, shapes: Sequence[Shape]) -> Transcript:
        # At a point of `map`, an array of any kind gives one of NumPy's scalars.
        kinds = [
            kind.as_array() if not shape and (kind.holder is list or kind.is_frame) else kind
            for kind, shape in zip(self._kinds.values(), shapes, strict=True)
        ]
        transcript = transcript_of(self._of_leaves, shapes, kinds, self.form.scattered, self._has_aux)
        chain = transcript.chain
        for node, name in zip([*chain.parameters, *chain.outputs], [*self._kinds, self._name], strict=True):
            node.name = name
        return transcript

    def _transcript_now(self, shapes: tuple[Shape, ...]) -> Transcript:
        """Only running it again shows what a clock or chance has done since."""
        transcript = self._transcript(shapes)
        if self._is_restless and _bodies(fresh := self._trace(shapes)) != _bodies(transcript):
            self._start_afresh()
            transcript = self._transcripts[shapes] = fresh
        return transcript

    def _steady_trace(self, shapes: Sequence[Shape]) -> Transcript:
        """A first run may fill a cache or seed a generator. The next must leave all as it finds it."""
        for is_first in (True, False):
            before = self._watch
            before.note_generators()
            transcript = self._trace(shapes)
            is_changed = not self.is_current()
            if not (is_changed or before.has_drawn):
                break
            if not is_first and not is_changed:
                raise TracingError(f"{self._name} draws a random number, {_AS_ARGUMENT}")
            if not is_first:
                name = next(
                    old[0] for old, new in zip(before.state, self._watch.state, strict=False) if old != new
                )
                raise TracingError(
                    f"{self._name} reads '{name}' and changes it at every call, {_AS_ARGUMENT}"
                )
            self._start_afresh()
        if self._watch.may_vary:
            expected = _bodies(transcript)
            for _ in range(min(1 + _NODES_RETRACED // len(transcript.chain.nodes), _MOST_RETRACES)):
                if _bodies(self._trace(shapes)) != expected:
                    raise TracingError(f"{self._name} uses chance, a clock or an iterator, {_AS_ARGUMENT}")
            readings = readings_in(partial(self._trace, shapes), self._watch.has_iterators)
            self._is_restless |= readings is None or self._watch.may_use(readings)
        return transcript

    def answer(self, question: Question, inputs: Sequence[Any]) -> Answer:
        """The question's vectors and the answer nest as the varied arguments do."""
        if question.vectors and question.method != "vjp" and not self._is_flat:
            parts = leaves_like(
                self._varied, question.vectors[0] if self._is_bare else question.vectors, "the vector"
            )
            question = question._replace(vectors=list(compress(parts, self._is_traced)))
        method = question.method
        if method == "value" and any(isinstance(x, Handle) for x in inputs):
            return Answer(self._on_traced(inputs))
        transcript = self._transcript_now(self._shapes(question, inputs))
        if (packing := transcript.packing) and method == "vjp":
            question = question._replace(
                vectors=[pack(leaves_like(packing.nesting, question.vectors[0], "the vector"))]
            )
        result, shortcut = self._flat_answer(question, inputs, transcript)
        if packing and method not in SPARSE:
            nested = partial(self._nested, "hessian" if method == "hessian" else "jacobian")
            result = unpacked_answer(method, result, packing, (lambda x: x) if self._is_flat else nested)
            shortcut = None
        elif not self._is_flat:
            result = self._nested(method, result)
        if not transcript.aux:
            return Answer(result, shortcut)
        aux = self._aux.answer(Question("map" if method == "map" else "value"), inputs).result
        aux = unpacked(aux[0] if method == "map" else aux, transcript.aux[1])
        if method in ("value_and_grad", "map"):
            return Answer(((result[0], aux), result[1]))
        return Answer((*result, aux) if method in ("jvp", "vjp") else (result, aux))

    def _on_traced(self, inputs: Sequence[Any]) -> Any:
        kinds = self._kinds.values()
        inputs = [with_kind(x, k) if k.holder is list else x for x, k in zip(inputs, kinds, strict=True)]
        returned = self._of_leaves(*inputs)
        result, *aux = with_aux(returned) if self._has_aux else [returned]
        stacked, packing = packed(result, "the result")
        result = result if packing else stacked
        return (result, *aux) if aux else result

    def _nested(self, kind: str, result: Any) -> Any:
        """With None for a leaf that is fixed."""

        def nested(parts: Iterable[Any]) -> Any:
            remaining = iter(parts)
            if not all(self._is_traced):
                remaining = iter([next(remaining) if is_traced else None for is_traced in self._is_traced])
            return rebuild(self._varied, remaining)

        if result is None or kind in ("value", "jvp", *SPARSE):
            return result
        if kind in ("jacobian", "hvp"):
            return nested(result)
        return nested(map(nested, result)) if kind == "hessian" else (result[0], nested(result[1]))

    def _flat_answer(self, question: Question, inputs: Sequence[Any], transcript: Transcript) -> Answer:
        is_map = question.method == "map"
        if transcript.misfits is None and not transcript.doubts_nan:
            result, runner = self._subject.answer(question, inputs)
            return Answer(result, runner and self._shortcut(question, inputs, runner))
        if any(isinstance(x, Handle) for x in inputs):
            return self._subject.answer(question, inputs)
        counter = None
        if transcript.misfits:
            counts, counter = self._misfits.answer(Question("map" if is_map else "value"), inputs)
            counts = counts[0] if is_map else counts
            if np.any(counts):
                cause = _WHY_ARITHMETIC if np.isnan(counts).any() else _WHY_INTEGERS
                # Python's own ints grow, and are mostly just rounded, as in r**12. NumPy's wrap round.
                wraps = any(kind.is_given and kind.holder is not int for kind in self._kinds.values())
                if is_map or (wraps and cause is _WHY_INTEGERS):
                    raise TracingError(f"{self._name} {_DIFFERS}: {cause}")
                self._compare(inputs, cause)
        result, runner = self._subject.answer(question, inputs)
        if transcript.doubts_nan and not is_map and _has_nan(result):
            self._compare(inputs, _WHY_NAN)
        is_quick = runner and counter and not is_map and not transcript.doubts_nan
        return Answer(result, self._shortcut(question, inputs, runner, counter) if is_quick else None)

    def _shortcut(self, question: Question, inputs: Sequence[Any], runner: Any, counter: Any = None) -> Any:
        """The runner, behind the tests that a call has this form and that the watch still holds."""
        if (
            self._is_variadic
            or self._is_restless
            or self.form.nestings[-1] != _NO_KEYWORDS
            or not (self._is_flat or question.out is None)
        ):
            return None
        if runner not in self._shortcuts:
            if len(self._shortcuts) >= _MOST_REMEMBERED:
                self._shortcuts.clear()
            names: dict[str, Any] = {
                "runner": runner,
                "counter": counter,
                "nested": partial(self._nested, question.method),
            }
            tests, traced = self.form.tests(inputs, names, extra=question.out is not None)
            call = "runner(*args)" if self._is_flat else f"nested(runner({traced}))"
            tests += [f"counter({traced}) == 0"] * bool(counter)
            self._shortcuts[runner] = self._watch.guarded(call, tests, **names)
        return self._shortcuts[runner]

    def _compare(self, inputs: Sequence[Any], cause: str) -> None:
        """Where there is a doubt, the plain function itself settles it."""
        ours = self._subject.answer(Question("value"), inputs).result
        try:
            with np.errstate(all="ignore"):
                plain = self._of_leaves(*copy.deepcopy(inputs))
            plain = with_aux(plain)[0] if self._has_aux else plain
            plain = plain if is_on_gpu(plain) or is_stackable(plain) else pack(leaves_of(plain))
            theirs = plain.get() if is_on_gpu(plain) else np.asarray(plain, float)
        except np.linalg.LinAlgError as error:
            raise MatrixError(str(error)) from error
        except Exception as error:
            if cause is _WHY_ARITHMETIC and isinstance(error, ArithmeticError):
                return  # It was not caught after all, so NaN or infinity stands.
            raise TracingError(f"{self._name} itself raises {error!r} on these arguments") from error
        is_narrow = any(kind.dtype.char in "ef" for kind in self._kinds.values())
        tolerance = 1e-5 if is_narrow else 1e-9
        if not np.allclose(
            ours.get() if is_on_gpu(ours) else ours, theirs, rtol=tolerance, atol=0, equal_nan=True
        ):
            raise TracingError(f"{self._name} {_DIFFERS}: {cause}")


def _bodies(transcript: Transcript) -> list[Body]:
    return [
        comparable(chain)
        for chain in (transcript.chain, transcript.misfits, transcript.aux and transcript.aux[0])
        if chain
    ]


def _shape(leaf: Any, name: str) -> Shape:
    is_known = type(leaf) in (np.ndarray, float) or isinstance(leaf, Handle) or is_on_gpu(leaf)
    return tuple(shape_of(leaf)) if is_known else real_array(leaf, name).shape


def _has_nan(result: Any) -> bool:
    return any(np.isnan(leaf.data if is_sparse(leaf) else leaf).any() for leaf in leaves_of(result))
