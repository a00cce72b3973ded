"""C text: its lines, the names in it, and the statements that keep a count."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const, Function, Program, Var
from nablam.lang.names import Names
from nablam.lang.types import INT, UNIT, Type
from nablam.runtime.native.layout import Layout, declare, identifier
from nablam.runtime.native.ownership import Owners, Ownership

_KEYWORDS = """asm auto break case char const continue default do double else enum extern float for goto if inline int
long register restrict return short signed sizeof static struct switch typedef typeof union unsigned void volatile
while entry arguments STRING_SHAPE"""
_DEEPEST_INDENT = 16


def _reserved() -> set[str]:
    """The headers' globals and macros, and of their parameters the two that generated code names."""
    text = "".join([path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*.h")])
    code = re.sub(r"(?s)/\*.*?\*/", "", text)
    return {*_KEYWORDS.split(), *re.findall(r"\w+(?=\()|\b[A-Z]\w*|true|false|shapes|hoisted|run|room", code)}


def _literal(value: c.Scalar) -> str:
    if value is None or isinstance(value, bool):
        return {None: "0", False: "false", True: "true"}[value]
    if isinstance(value, str):
        # No quote, backslash, line end or trigraph gets through as itself.
        escaped = re.sub(rb'[^ -~]|["\\?]', lambda m: b"\\%03o" % m[0][0], value.encode(errors="surrogatepass"))
        return f'TEXT("{escaped.decode()}")'
    if isinstance(value, int):
        text = "-9223372036854775807 - 1" if value == -(2**63) else str(value)
    else:
        text = repr(value) if math.isfinite(value) else repr(value).upper().replace("INF", "INFINITY")
    return f"({text})" if text[0] == "-" else text


class Writer:
    """`texts` has each variable's C name, or the expression that stands for it."""

    def __init__(self, program: Program) -> None:
        self.names = Names(_reserved())
        self.layout = Layout(program, self.names)
        self.main = Function("main", (), program.main.result.type)
        self.bodies = {**program.functions, self.main: program.main}
        self.ownership = Ownership(self.bodies, self.layout)
        self.texts: dict[Atom, str] = {}
        self.places: list[Binding] = []
        self.lines: list[str] = []
        self.depth = 0

    def line(self, text: str) -> None:
        self.lines.append("    " * min(self.depth, _DEEPEST_INDENT) + text)

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(opening + " {")
        self.depth += 1
        with self.names.scope():
            yield
        self.depth -= 1
        if closing:
            self.line(closing)

    def text(self, atom: Atom) -> str:
        return _literal(atom.value) if isinstance(atom, Const) else "0" if atom.type == UNIT else self.texts[atom]

    def wide(self, atom: Atom) -> str:
        """Among constants alone, C would compute with 32 bits."""
        is_int = isinstance(atom, Const) and atom.type == INT
        return re.sub(r"\d+", r"\g<0>L", self.text(atom), count=1) if is_int else self.text(atom)

    def bare(self, atom: Atom) -> str:
        """The text where it needs no brackets. One that starts with a bracket is in a pair of them."""
        text = self.text(atom)
        return text[1:-1] if text[0] == "(" else text

    def declare(self, variable: Var, stem: str = "") -> str:
        name = identifier(variable.name or stem)
        self.texts[variable] = name = self.names.fresh(name[0].lower() + name[1:])
        type_ = variable.type.arguments[0] if variable in self.ownership.locals else variable.type
        return declare(self.layout.c_types[type_], name)

    def temporary(self, stem: str, type_: Type, value: str) -> str:
        variable = Var(stem, type_)
        self.line(f"{self.declare(variable)} = {value};")
        return self.texts[variable]

    def at(self, binding: Binding) -> int:
        if not self.places or self.places[-1] is not binding:
            self.places.append(binding)
        return len(self.places) - 1

    # ---- Counts ----

    def retain(self, text: str, type_: Type) -> None:
        for path in () if text.startswith("CONSTANT(") else self.layout.pointers(type_):
            self.line(f"retain({text}{path});")

    def release(self, owners: Iterable[Var]) -> None:
        for owner in owners:
            for path in self.ownership.pointers(owner):
                self.line(f"release(run, {self.texts[owner]}{path});")

    def take(self, atoms: Sequence[Atom], dying: Owners, lent: Sequence[Atom] = ()) -> list[str]:
        """Values with a count each: a variable's own if this is its last use and nothing in `lent` needs it."""
        pinned = self.ownership.owners(lent)
        for atom in atoms:
            if isinstance(atom, Var) and atom in dying and atom not in pinned:
                del dying[atom]
            elif isinstance(atom, Var):
                self.retain(self.text(atom), atom.type)
        return [self.bare(atom) for atom in atoms]
