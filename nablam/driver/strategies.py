"""A strategy of the user's: a `.nab` file, which is checked against what `ad` will ask of it."""

from pathlib import Path

from nablam.driver import Misuse
from nablam.lang.diagnostics import Error, Source
from nablam.lang.infer.typed import check_items
from nablam.lang.library import contents
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.parse.sources import read_text

# What a strategy defines, by the definition that calls for it. All define `start`.
_INTERFACE = {
    "start": {
        "start": "unit -> context",
        "run": "context -> (unit -> 'a) -> 'a",
        "constant": "float -> num",
        "value": "num -> float",
        "unary": "context -> float -> num -> float -> num",
        "binary": "context -> float -> num -> float -> num -> float -> num",
    },
    "track": {
        "track": "context -> float -> num",
        "seed": "context -> num -> float -> unit",
        "adjoint": "context -> num -> float",
        "defer": "context -> (unit -> unit) -> unit",
    },
    "perturb": {"perturb": "context -> float -> float -> num", "tangent": "context -> num -> float"},
    "keep": {
        "keep": "context -> num -> kept",
        "keep_constant": "float -> kept",
        "kept_value": "kept -> float",
        "load": "kept -> num",
    },
}


def check_strategy(file: str) -> None:
    items = _items(Source(file, text := read_text(file)))
    check_items(items)
    found = contents(Path(file))  # It is read once in a process.
    if any(piece.source.text != text for piece in found.definitions.values()):
        raise Misuse(f"{file} has changed since it was first read; start Nablam again, or give the file another name")
    places = {binding.pattern.name: binding.span for binding in _bindings(items) if isinstance(binding.pattern, s.Name)}
    types = {each.name: each.span for item in items if isinstance(item, s.TypeGroup) for each in item.definitions}
    for name, span in [*places.items(), *types.items()]:
        if name not in (found.definitions if name in places else found.types):
            raise Error("syntax", "in a strategy, each `let` and `type` starts a line and has its name on it", span)
    if not {"track", "perturb"} & places.keys():
        raise Misuse(f"{file} is no strategy: it must define `track` for reverse mode, or `perturb` for forward mode")
    for name in ["num", "context", *["kept"] * ("keep" in places)]:
        if name not in types:
            raise Misuse(f"{file} is no strategy: it lacks the type `{name}`")
    for name, type_ in [each for key, part in _INTERFACE.items() if key in (*places, "start") for each in part.items()]:
        if name not in places:
            raise Misuse(f"{file} is no strategy: it lacks `{name} : {type_}`")
        uses = [f"let _ : {type_.replace(chr(39) + 'a', each)} = {name}" for each in ("unit", "float")]
        try:
            check_items([*items, *_items(Source("<strategy>", "\n".join(uses)), functions=False)])
        except Error:
            raise Error("type", f"in a strategy, `{name}` must have the type {type_}", places[name]) from None


def _items(source: Source, functions: bool = True) -> list[s.Item]:
    items = parse(source)
    for item in items if functions else ():
        is_function = isinstance(item, s.Let) and all(
            isinstance(each.value, s.Lambda) or _is_function(each.value) for each in item.bindings
        )
        if not (is_function or isinstance(item, s.TypeGroup)):
            raise Error("syntax", "a strategy defines only types and functions", item.span, "keep state in `context`")
    return [item for item in items if not isinstance(item, s.Use)]


def _is_function(term: s.Term) -> bool:
    return isinstance(term, s.Match) and term.scrutinee is None


def _bindings(items: list[s.Item]) -> list[s.Binding]:
    return [binding for item in items if isinstance(item, s.Let) for binding in item.bindings]
