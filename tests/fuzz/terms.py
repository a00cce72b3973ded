"""What a random program is made of: typed pieces of text with holes, which can be cut, swapped and shrunk."""

import re
from typing import NamedTuple

from attrs import evolve, field, frozen

CELLS = ("ref", "array", "box", "table")


class Type(NamedTuple):
    """An array's length is part of its type, so that every index is in bounds and every `dy` has the right shape."""

    name: str
    parts: tuple = ()
    length: int = 0

    def __str__(self):
        if self.name in ("*", "->"):
            return f"({self.parts[0]} {self.name} {self.parts[1]})"
        return " ".join([*map(str, self.parts), self.name])

    def has(self, *names):
        return self.name in names or any(part.has(*names) for part in self.parts)

    @property
    def is_data(self):
        return not self.has("->", "ref", "table")

    @property
    def is_plain(self):
        return not self.has("->", *CELLS)

    @property
    def is_fixed(self):
        """Whether all its values have the same floats in the same places."""
        return not self.has("->", "ref", "table", "list", "shape", "tree")

    @property
    def stores_closure(self):
        return (self.name in CELLS and self.has("->")) or any(part.stores_closure for part in self.parts)

    def offers(self, goal):
        """Whether taking a value apart can give a `goal`. A cell offers unit, by a write."""
        if self == goal or (goal == UNIT and self.name in CELLS):
            return True
        return any(part.offers(goal) for part in (self.parts[1:] if self.name == "->" else self.parts))


FLOAT, INT, BOOL, UNIT = Type("float"), Type("int"), Type("bool"), Type("unit")

DECLARATIONS = {
    "shape|One": "type 'a shape = Empty | One of 'a | Two of float * 'a\n",
    "tree|Leaf": "type 'a tree = Leaf of 'a | Node of 'a tree * 'a tree\n",
    "point|weight|part": "type 'a point = {weight : float; part : 'a}\n",
    "box|held|turns": "type 'a box = {mutable held : 'a; turns : int}\n",
    "table": "type 'a table = (int, 'a) Hashtbl.t\n",
    "Out": "exception Out of float\n",
    "Rich": "exception Rich of int * float array\n",
    "Retry": "exception Retry of (float -> float)\n",
    # The identity, but `simplify` cannot see through it.
    "opaque": "let rec opaque n x = if n = 0 then x else opaque (n - 1) x\n",
}


@frozen
class Term:
    """Each `$` in `text` stands for a child. `features` say what a derivative that passes through here has met."""

    type: Type
    text: str
    children: tuple = ()
    features: frozenset = frozenset()
    simpler: tuple = ()

    def tagged(self, *features):
        return evolve(self, features=self.features.union(features))

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def show(self, cut=None):
        """With `cut`, no derivative passes through a term that has that feature."""
        first, *pieces = self.text.split("$")
        text = first + "".join(child.show(cut) + piece for child, piece in zip(self.children, pieces, strict=True))
        text = f"({text})" if " " in text or text[0] in "-!" else text
        # `stop_gradient` copies an array, which would change more than derivatives.
        return f"(stop_gradient {text})" if cut in self.features and self.type.is_plain else text


def code(type_, text, *children):
    return Term(type_, text, children)


class Call(NamedTuple):
    """One use of the program's function `f`, on literals. `how` is the text that prints what comes of it."""

    how: str
    x: str
    d_x: str
    d_y: str


CALLS = "<calls>"


@frozen
class Program:
    """`body` makes some state, defines `f`, has `CALLS` where `f` is used, and prints what is left in the state."""

    body: Term = field(repr=False)
    calls: tuple

    @property
    def features(self):
        return frozenset().union(*[term.features for term in self.body.walk()])

    def show(self, cut=None, head="let ()", last=None, tail=""):
        """`last` takes the place of the last call."""
        calls = [call.how.format(**call._asdict()) for call in self.calls]
        body = self.body.show(cut).replace(CALLS, "; ".join([*calls[:-1], last or calls[-1]]))
        needed = [text for words, text in DECLARATIONS.items() if re.search(words, body)]
        return f"{''.join(needed)}{head} = {body}\n{tail}"


def shrink(program, fails):
    """Smaller and smaller programs that still fail. A step may leave a name unbound: `fails` must say no to that."""
    while True:
        before = program
        for call in program.calls if len(program.calls) > 1 else ():
            if fails(candidate := evolve(program, calls=(call,))):
                yield (program := candidate)
                break
        paths = [()]
        for path in paths:
            for smaller in _smaller(_at(program.body, path)):
                if fails(candidate := evolve(program, body=_replaced(program.body, path, smaller))):
                    yield (program := candidate)
                    paths.append(path)
                    break
            else:
                paths += [(*path, index) for index in range(len(_at(program.body, path).children))]
        if program == before:
            return


def _smaller(term):
    inside = [each for each in term.walk() if each.type == term.type and each is not term]
    candidates = {each.show(): each for each in (*term.simpler, *inside[:6])}
    return [candidates[text] for text in sorted(candidates, key=len) if len(text) < len(term.show())]


def _at(term, path):
    return _at(term.children[path[0]], path[1:]) if path else term


def _replaced(term, path, new):
    if not path:
        return new
    children = list(term.children)
    children[path[0]] = _replaced(children[path[0]], path[1:], new)
    return evolve(term, children=tuple(children))
