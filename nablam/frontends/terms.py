"""What the front ends build Nablam's syntax tree with.

A variable is made unique by a number, as in `total#7`, and a temporary is `#8`. `finished` folds the temporaries into
the expressions that use them, and only then spells the names, when it is known which of them the program needs.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from attrs import evolve

from nablam.lang.core import Scalar
from nablam.lang.diagnostics import NOWHERE, Source, Span
from nablam.lang.graphs import reachable
from nablam.lang.names import RESERVED, Names
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.primitives import PRIMITIVES, Effect
from nablam.lang.show.printer import show_item

NOTHING = s.Literal(None)
_SHORT_CIRCUITS = ("&&", "||")


def literal(value: Scalar) -> s.Term:
    return s.Name("nan") if value != value else s.Literal(value)


def ints(values: Iterable[int]) -> s.Term:
    return s.Array(tuple([s.Literal(int(value)) for value in values]))


def call(function: str | s.Term, *arguments: s.Term) -> s.Term:
    return s.Apply(s.Name(function) if isinstance(function, str) else function, arguments or (NOTHING,))


def pack(items: Sequence[s.Term]) -> s.Term:
    """A tuple of any number of items."""
    return s.Tuple(tuple(items)) if len(items) > 1 else items[0] if items else NOTHING


def option(term: s.Term | None) -> s.Term:
    return s.Construct("None" if term is None else "Some", term)


def let(pattern: s.Term, value: s.Term) -> s.Let:
    return s.Let((s.Binding(pattern, value),))


def fun(parameters: Sequence[s.Term], body: s.Term) -> s.Lambda:
    return s.Lambda(tuple(parameters) or (NOTHING,), body)


def block(statements: Sequence[s.Statement], result: s.Term) -> s.Term:
    return s.Block(tuple(statements), result) if statements else result


def located(node: s.N, span: Span) -> s.N:
    """With `span` on each node that has none yet."""
    return s.map_children(node, lambda child: located(child, span), span=span) if node.span is NOWHERE else node


def identity(term: s.Node) -> object:
    """Equal for terms that are written alike."""
    return tuple(
        [(type(node), repr(getattr(node, "name", getattr(node, "value", "")))) for node in s.descendants(term)]
    )


def plain(name: str) -> str:
    """Nablam takes only some names for variables, and those with an underscore first are the library's."""
    letters = "".join(letter if letter.isalnum() else "_" for letter in name.lower()).lstrip("_")
    return letters if letters[:1].isalpha() and not letters[0].isupper() else f"v{letters}"


class Variables:
    def __init__(self) -> None:
        self._numbers = count()

    def fresh(self, stem: str = "") -> s.Name:
        return s.Name(f"{stem and plain(stem)}#{next(self._numbers)}")


def tidied(item: s.N) -> s.N:
    """`let t = e in f t` becomes `f e`, where t is a temporary with one use and nothing happens in between."""
    mentions = Counter(name.name for name in s.names(item))

    def tidy(node: Any) -> Any:
        node = s.map_children(node, tidy)
        if isinstance(node, s.If) and isinstance(node.otherwise, s.Literal) and node.otherwise.value is None:
            return evolve(node, otherwise=None)
        if not isinstance(node, s.Block):
            return node
        statements, result = s.flatten_block(node)
        kept: list[Any] = []
        statement: Any
        for statement in [*statements, result]:
            while kept and (binding := _only_binding(kept[-1])) and isinstance(name := binding.pattern, s.Name):
                single = name.name[0] == "#" and mentions[name.name] == 2
                if not single or not isinstance(filled := _filled(statement, name.name, binding.value), s.Node):
                    break
                statement = filled
                kept.pop()
            kept.append(statement)
        result = kept.pop()
        if kept and (binding := _only_binding(kept[-1])) and identity(binding.pattern) == identity(result):
            result = kept.pop().bindings[0].value
        elif kept and isinstance(result, s.Literal) and result.value is None and not isinstance(kept[-1], s.Let):
            result = kept.pop()
        return evolve(node, statements=tuple(kept), result=result) if kept else result

    result: s.N = tidy(item)
    return result


def _only_binding(statement: s.Statement) -> s.Binding | None:
    return statement.bindings[0] if isinstance(statement, s.Let) and not statement.recursive else None


def _filled(node: Any, name: str, value: s.Term) -> s.Node | bool:
    """The node with `value` for `name`, if that is evaluated before any effect. Or else, whether it has none."""
    sequence, pure = "", False
    order: Sequence[s.Node]
    match node:
        case s.Name():
            return value if node.name == name else True
        case s.Literal() | s.Lambda() | s.Construct(_, None):
            return True
        case s.Apply(s.Name(function), arguments):
            sequence, order = "arguments", arguments[:1] if function in _SHORT_CIRCUITS else arguments
            row = PRIMITIVES.get("float_of_int" if function == "float" else function)
            pure = bool(row and row.run and row.effect is Effect.PURE)
        case s.Tuple(items) | s.Array(items):
            sequence, order, pure = "items", items, True
        case s.Let(bindings, False):
            sequence, order = "bindings", bindings[:1]
        case s.Block(statements):
            sequence, order = "statements", statements[:1]
        case _:
            first = {s.Binding: "value", s.If: "condition", s.Comprehension: "size", s.Construct: "argument"}
            field = "last" if isinstance(node, s.For) and isinstance(node.first, s.Literal) else first.get(type(node))
            filled = field is not None and _filled(getattr(node, field), name, value)
            return evolve(node, **{str(field): filled}) if isinstance(filled, s.Node) else False
    for index, child in enumerate(order):
        if isinstance(filled := _filled(child, name, value), s.Node):
            own = getattr(node, sequence)
            changed: s.Node = evolve(node, **{sequence: (*own[:index], filled, *own[index + 1 :])})
            return changed
        if not filled:
            return False
    return pure


@cache
def _definitions(paths: tuple[Path, ...]) -> dict[str, s.Let]:
    items = [item for path in paths for item in parse(Source(path.name, path.read_text("utf-8"), builtin=True))]
    return {s.names(item)[0].name: item for item in items if isinstance(item, s.Let)}


def finished(items: Sequence[s.Let], first: s.Name, *support: Path) -> tuple[list[s.Let], str]:
    """The items with their names spelled, after what they need of `support`; and the name of `first`."""
    known = _definitions(support)
    outer = {name.name for name in s.names(*items) if "#" not in name.name}
    needed = reachable(outer, lambda name: [n.name for n in s.names(known[name])] if name in known else ())
    taken = {*RESERVED, *PRIMITIVES, *outer}
    names, spelled = Names({*taken, *needed}), dict[str, str]()

    def spell(node: Any) -> Any:
        if isinstance(node, s.Lambda):
            with names.scope():
                before = dict(spelled)
                done = s.map_children(node, spell)
                spelled.clear()
                spelled.update(before)
                return done
        if not (isinstance(node, s.Name) and "#" in node.name):
            return s.map_children(node, spell)
        if node.name not in spelled:
            spelled[node.name] = names.fresh(node.name.partition("#")[0] or "t")
        return evolve(node, name=spelled[node.name])

    for name in [first, *[n for item in items for binding in item.bindings for n in s.names(binding.pattern)]]:
        spell(name)
    taken |= set(spelled.values())
    done = []
    for item in items:
        names = Names(taken)
        done.append(spell(item))
    return [*[item for name, item in known.items() if name in needed], *done], spelled[first.name]


def shown(items: Sequence[s.Item]) -> str:
    """A program of its own. A built-in definition is given as it was written."""
    texts = [
        item.span.source.text[item.span.start : item.span.end]
        if item.span.source.builtin
        else "\n".join(line.text for line in show_item(item))
        for item in items
    ]
    return "\n\n".join(texts) + "\n"
