"""The parts of a stage that a dump shows."""

from collections.abc import Hashable, Iterator, Sequence

from attrs import frozen

from nablam.lang.diagnostics import Span
from nablam.lang.graphs import reachable
from nablam.lang.parse import syntax as s
from nablam.lang.show.layout import Line
from nablam.lang.show.listing import Section, lines_of
from nablam.lang.types import Type, names_in


@frozen
class Selection:
    """With a `name`, only that definition. `places` are where the user defines it at the top level, if anywhere.

    A `root` comes with all that it needs. `brief` leaves out library and derived code.
    """

    name: str = ""
    places: tuple[Span, ...] = ()
    root: bool = False
    brief: bool = False

    def covers(self, span: Span) -> bool:
        return any(span.source is place.source and place.start <= span.start < place.end for place in self.places)

    def owns(self, section: Section) -> bool:
        return self.name in section.origins or self.name in defined(section.item)

    def lines(self, parts: Sequence[Section]) -> list[Line]:
        remark, chosen = self.choose(parts)
        if self.brief:
            own = [part for part in chosen if not (part.is_built_in or isinstance(part.item, s.TypeGroup))]
            needed = _needed(own, [part for part in chosen if isinstance(part.item, s.TypeGroup)])
            chosen = [part for part in chosen if id(part) in needed]
        heading = [Line(f"(* {remark} *)"), *[Line("")] * bool(chosen)] if remark else []
        return [*heading, *lines_of(chosen)]

    def choose(self, parts: Sequence[Section]) -> tuple[str, Sequence[Section]]:
        """Its functions and the closure types that they are in. Once they are inlined, the code that took them in."""
        owned = list(filter(self.owns, parts))
        if not self.name:
            return "", parts
        if self.root and owned:
            needed = _needed(owned, parts)
            return "", [part for part in parts if id(part) in needed]
        touched = [part for part in parts if any(self.covers(at) for line in part.lines for at in line.spans)]
        if owned:
            types = {part.item for part in touched if isinstance(part.item, s.TypeGroup)}
            return "", [part for part in parts if self.owns(part) or part.item in types]
        if touched:
            return f"`{self.name}` is now part of the code below", touched
        advice = f"; try --expr {self.name}" if self.places else ""
        return f"nothing at this stage comes from `{self.name}`{advice}", []


def _needed(roots: Sequence[Section], parts: Sequence[Section]) -> set[int]:
    """The ids of the roots, and of those of `parts` whose values or types they mention."""
    owners: dict[Hashable, Section] = {}
    for part in parts:
        types = part.item.definitions if isinstance(part.item, s.TypeGroup) else ()
        values = s.defined(part.item) if isinstance(part.item, s.Let) else ()
        owners |= dict.fromkeys([*values, *defined(part.item), *[Type(each.name) for each in types]], part)
    sections = {id(part): part for part in (*roots, *parts)}

    def needs(number: int) -> list[int]:
        return [id(owners[key]) for key in _mentions(sections[number].item) if key in owners]

    return set(reachable(map(id, roots), needs))


def _mentions(item: s.Item) -> Iterator[Hashable]:
    types: set[Type] = set()
    for node in s.descendants(item):
        types.add(node.type)
        match node:
            case s.Name(name, binder):
                yield binder or name
            case s.Annotated(_, type_) | s.TypeDefinition(_, _, Type() as type_):
                types.add(type_)
            case s.TypeDefinition(_, _, constructors):
                types.update(field for constructor in constructors for field in constructor.fields)
    yield from map(Type, names_in(types))


def bound(binding: s.Binding) -> list[str]:
    return [node.name for node in s.descendants(binding.pattern) if isinstance(node, s.Name)]


def defined(item: s.Item) -> Iterator[str]:
    for binding in item.bindings if isinstance(item, s.Let) else ():
        yield from bound(binding)
