"""Plugins: Python files that list passes as `PASSES`, and primitives as `PRIMITIVES`."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple, TypeVar

from nablam.driver import Misuse, explain
from nablam.driver.cache import imported_since
from nablam.driver.primitives import checked_primitive
from nablam.lang.parse.sources import read_text
from nablam.lang.primitives import PRIMITIVES, Primitive
from nablam.passes.pipeline import PIPELINE, REMOVED_BY, Pass

T = TypeVar("T")


class Plugins(NamedTuple):
    """`files` are the plugins, and `imported` the files of the modules that loading them brought in."""

    files: Sequence[str] = ()
    passes: Sequence[Pass] = ()
    primitives: Sequence[Primitive] = ()
    imported: Sequence[str] = ()


def load_plugins(files: Sequence[str]) -> Plugins:
    passes: list[Pass] = []
    primitives: list[Primitive] = []
    before = set(sys.modules)
    for file in files:
        module = _execute(file)
        own_passes, own_primitives = _listed(module, "PASSES", Pass), _listed(module, "PRIMITIVES", Primitive)
        if not (own_passes or own_primitives):
            example = 'PASSES = [Pass("name", lambda program, options: ...)]'
            raise Misuse(f"{file} must list its passes, as in {example}, or its PRIMITIVES")
        for each in own_passes:
            _check_pass(file, each, passes)
            passes.append(each)
        for row in own_primitives:
            primitives.append(checked_primitive(file, row, primitives))
    return Plugins(files, passes, primitives, imported_since(before))


def _execute(file: str) -> ModuleType:
    """Importing would leave a `__pycache__` beside the file, and needs the suffix `.py`."""
    text, module = read_text(file), ModuleType(f"<plugin {file}>")
    module.__file__ = file
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        exec(compile(text, file, "exec"), module.__dict__)
    except Exception as failure:
        raise Misuse(f"cannot load {file}: {explain(failure, [file])}") from None
    return module


def _listed(module: ModuleType, name: str, kind: type[T]) -> Sequence[T]:
    listed = getattr(module, name, ())
    if listed is PRIMITIVES:  # The plugin has imported the table.
        return ()
    if not (isinstance(listed, list | tuple) and all(isinstance(each, kind) for each in listed)):
        raise Misuse(f"{module.__file__} must list its {name.lower()}, as in {name} = [{kind.__name__}(...)]")
    return listed


def _check_pass(file: str, new: Pass, earlier: Sequence[Pass]) -> None:
    usual = [each.name for each in PIPELINE]
    if not (isinstance(new.name, str) and new.name.replace("-", "_").isidentifier()):
        raise Misuse(f"{file}: the name of a pass is one word, which {new.name!r} is not")
    if new.name in ("parse", "final", "c", *[other.name for other in earlier], *_ALWAYS_TAKEN):
        raise Misuse(f"{file}: there is a stage `{new.name}` already")
    if not {*new.needs, *new.absent} <= REMOVED_BY.keys():
        raise Misuse(f"{file}: `needs` and `absent` of `{new.name}` are tuples of {list(REMOVED_BY)}")
    if new.before and new.after:
        raise Misuse(f"{file}: `{new.name}` has both `before` and `after`; give one")
    if (place := new.before or new.after) and place not in usual:
        raise Misuse(
            f"{file}: there is no pass `{place}` for `{new.name}` to stand by; the passes are {', '.join(usual)}"
        )


# A plugin may have the name of any other pass, since it may be older than that one. Its stage then gets a number.
_ALWAYS_TAKEN = ("mono", "derive", "anf", "cps", "lift", "defun", "simplify", "ad", "oneref", "store")
