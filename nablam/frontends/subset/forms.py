"""Python's values that have a fixed number of parts: tuples, named tuples, dicts and dataclasses."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from nablam.frontends.subset.kinds import TUPLE, Form


def form_of(value: Any) -> tuple[Form, Sequence[Any]] | None:
    if isinstance(value, tuple):
        return (Form(type(value), value._fields) if hasattr(value, "_fields") else TUPLE), value
    if isinstance(value, dict):
        return Form(dict, tuple(value)), [*value.values()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = tuple([field.name for field in dataclasses.fields(value)])
        return Form(type(value), names), [getattr(value, name) for name in names]
    return None


def made(maker: Any, keys: Sequence[Any], items: list[Any]) -> Any:
    if maker is dict:
        return dict(zip(keys, items, strict=True))
    if not dataclasses.is_dataclass(maker):
        return maker._make(items) if keys else maker(items)
    instance: Any = object.__new__(maker)  # type: ignore[arg-type]  # Its checks are for values, and not for slopes.
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(instance, key, item)
    return instance
