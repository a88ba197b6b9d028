"""Takes nested lists, tuples, dicts and dataclasses apart into their leaves, and puts them together again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

from revdiff.chain.shapes import shape_of
from revdiff.errors import ArgumentError

# None for a leaf; else the container's type, its keys if it has any, and the nestings of its items.
Nesting: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Nesting, ...]] | None"
_CONTAINERS = (list, tuple, dict)


def is_record(kind: type) -> bool:
    """Whether it is a dataclass that only holds values. One that can be called is a function."""
    return hasattr(kind, "__dataclass_fields__") and not issubclass(kind, Callable)  # type: ignore[arg-type]


def _has_only_fields(record: Any) -> bool:
    """Any other attribute may rest on the fields, and would not follow them."""
    kind = type(record)
    others = getattr(record, "__dict__", {}).keys() - kind.__dataclass_fields__.keys()
    return all(isinstance(getattr(kind, name, None), cached_property) for name in others)


def flatten(tree: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None = None) -> Nesting:
    """Appends the leaves, and gives the nesting. None is an empty container, and so is handed on as it is."""
    if is_record(type(tree)) and _has_only_fields(tree) and not (is_leaf and is_leaf(tree)):
        names = tuple(field.name for field in fields(tree) if hasattr(tree, field.name))
        return type(tree), names, tuple([flatten(getattr(tree, name), leaves, is_leaf) for name in names])
    if not issubclass(type(tree), _CONTAINERS) or (is_leaf and is_leaf(tree)):
        if tree is None:
            return type(None), None, ()
        leaves.append(tree)
        return None
    keys, items = (tuple(tree), tree.values()) if isinstance(tree, dict) else (None, tree)
    return type(tree), keys, tuple([flatten(item, leaves, is_leaf) for item in items])


def leaves_of(tree: Any) -> list[Any]:
    flatten(tree, leaves := list[Any]())
    return leaves


def rebuild(nesting: Nesting, leaves: Iterator[Any], as_list: type = list) -> Any:
    if nesting is None:
        return next(leaves)
    kind, keys, parts = nesting
    items = (
        [rebuild(part, leaves, as_list) for part in parts] if any(parts) else list(islice(leaves, len(parts)))
    )
    if keys is not None and is_record(kind):
        record: Any = object.__new__(kind)  # Its `__init__` may check or convert, which suits no gradient.
        for name, item in zip(keys, items, strict=True):
            object.__setattr__(record, name, item)
        return record
    if keys is not None:
        pairs = dict(zip(keys, items, strict=True))
        return pairs if kind is dict or hasattr(kind, "default_factory") else kind(pairs)
    if kind is type(None):
        return None
    if hasattr(kind, "_fields"):
        return kind(*items)
    return as_list(items) if issubclass(kind, list) else tuple(items)


def leaves_like(nesting: Nesting, tree: Any, name: str) -> list[Any]:
    """The leaves of a tree that must nest as the nesting does. Its dicts may be in any order."""
    if nesting is None:
        return [tree]
    kind, keys, parts = nesting
    if kind is type(None):
        return []
    if keys is not None and is_record(kind):
        if type(tree) is not kind:
            raise ArgumentError(f"{name} must be a {kind.__name__}")
        tree = [getattr(tree, key) for key in keys]
    elif keys is not None:
        if not isinstance(tree, dict) or set(tree) != set(keys):
            raise ArgumentError(f"{name} must be a dict with the keys {list(keys)}")
        tree = [tree[key] for key in keys]
    if not (isinstance(tree, Sequence) or shape_of(tree)) or len(tree) != len(parts):
        raise ArgumentError(f"{name} must be a sequence of {len(parts)} items")
    return [leaf for part, item in zip(parts, tree, strict=True) for leaf in leaves_like(part, item, name)]


def leaf_names(nesting: Nesting, name: str) -> list[str]:
    """How each leaf is written in Python, such as `params['w'][0]`."""
    if nesting is None:
        return [name]
    kind, keys, parts = nesting
    labels = [
        f".{x}" if is_record(kind) else f"[{x!r}]" for x in (range(len(parts)) if keys is None else keys)
    ]
    return [x for label, part in zip(labels, parts, strict=True) for x in leaf_names(part, name + label)]
