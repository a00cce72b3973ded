"""C text: its lines, the names in it, and the statements that keep a count."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const, Function, Program, Var
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.names import Names
from nablam.lang.show.layout import Line
from nablam.lang.types import INT, UNIT, Type
from nablam.runtime.native.layout import Layout, declare, identifier, leaves
from nablam.runtime.native.ownership import Owners, Ownership

_KEYWORDS = """asm auto break case char const continue default do double else enum extern float for goto if inline int
long register restrict return short signed sizeof static struct switch typedef typeof union unsigned void volatile
while entry arguments empty l part full STRING_SHAPE"""
_DEEPEST_INDENT = 16
_FILLING = ("tape", "item")


class Code(NamedTuple):
    """A C expression, with the variables that it `reads` and the number of its operations."""

    text: str
    is_infix: bool = False
    reads: frozenset[Var] = frozenset()
    size: int = 0

    @property
    def enclosed(self) -> str:
        return f"({self.text})" if self.is_infix else self.text


def _reserved() -> set[str]:
    """The headers' globals and macros, and of their parameters the two that generated code names."""
    text = "".join([path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*.h")])
    code = re.sub(r"(?s)/\*.*?\*/", "", text)
    return {*_KEYWORDS.split(), *re.findall(r"\w+(?=\()|\b[A-Z]\w*|true|false|shapes|hoisted|run|room|region", code)}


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
    return text


def _is_negative(value: c.Scalar) -> bool:
    return isinstance(value, int | float) and math.copysign(1, value) < 0


def filled(template: str, operands: Sequence["Code"], **others: object) -> "Code":
    """The C of a primitive's row, with brackets only where an operator could take an operand apart."""
    is_call = bool(re.fullmatch(r"\w+\([^()]*\)(\.\w)?", template))
    text = template.format(*[operand.text if is_call else operand.enclosed for operand in operands], **others)
    return Code(text, not is_call, frozenset().union(*[x.reads for x in operands]), 1 + sum(x.size for x in operands))


class Writer:
    """`codes` has each variable's C name, or the expression that stands for it. `constants` have no count.

    The `unfilled` arrays have every item written before any is read, and so need no first value.
    """

    def __init__(self, program: Program) -> None:
        self.names = Names(_reserved())
        self.layout = Layout(program, self.names)
        self.main = Function("main", (), program.main.result.type)
        self.bodies = {**program.functions, self.main: program.main}
        self.ownership = Ownership(self.bodies, self.layout)
        self.codes: dict[Atom, Code] = {}
        self.constants: set[Atom] = set()
        stores = [
            b for b in c.walk(*program.bodies) if isinstance(b.operator, c.Prim) and b.operator.purpose in _FILLING
        ]
        self.unfilled = {b.arguments[0] for b in stores if not self.layout.pointers(b.arguments[-1].type)}
        self.places: list[Binding] = []
        self.lines: list[Line] = []
        self.depth, self.span = 0, NOWHERE
        self._folded: dict[Atom, list[Span]] = {}  # The places of the operations in an expression that has no line.
        self._mentioned: list[Span] = []  # Those that go into the next line.

    def line(self, text: str) -> None:
        indent = "    " * min(self.depth, _DEEPEST_INDENT)
        spans = [span for span in (self.span, *self._mentioned) if text and span is not NOWHERE]
        self.lines.append(Line(indent + text, tuple(spans)))
        self._mentioned = []

    def fold(self, variable: Var, value: Code) -> None:
        """The expression stands for the variable wherever that is used."""
        self.codes[variable], self._folded[variable], self._mentioned = value, [self.span, *self._mentioned], []

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.depth, span = self.depth + 1, self.span
        with self.names.scope():
            yield
        self.depth, self.span = self.depth - 1, span
        if closing:
            self.line(closing)

    def code(self, atom: Atom, wide: bool = False) -> Code:
        """Among constants alone C would compute with 32 bits, unless they are `wide`."""
        if isinstance(atom, Const):
            return Code(_literal(atom.value) + "L" * (wide and atom.type == INT), _is_negative(atom.value))
        self._mentioned += self._folded.get(atom, ())
        return Code("0") if atom.type == UNIT else self.codes[atom]

    def text(self, atom: Atom) -> str:
        return self.code(atom).enclosed

    def bare(self, atom: Atom) -> str:
        """The text where it needs no brackets."""
        return self.code(atom).text

    def name(self, variable: Var, stem: str = "") -> str:
        name = identifier(variable.name or stem)
        self.codes[variable] = Code(self.names.fresh(name[0].lower() + name[1:]), reads=frozenset([variable]))
        return self.codes[variable].text

    def declare(self, variable: Var, stem: str = "") -> str:
        return declare(self.layout.c_types[variable.type], self.name(variable, stem))

    def temporary(self, stem: str, type_: Type, value: str) -> str:
        variable = Var(stem, type_)
        self.line(f"{self.declare(variable)} = {value};")
        return self.bare(variable)

    def at(self, binding: Binding) -> int:
        if not self.places or self.places[-1] is not binding:
            self.places.append(binding)
        return len(self.places) - 1

    # ---- Counts ----

    def retain(self, text: str, type_: Type) -> None:
        for path in self.layout.pointers(type_):
            self.line(f"retain({text}{path});")

    def release(self, owners: Iterable[Var]) -> None:
        for owner in owners:
            self.release_value(self.text(owner), owner.type)

    def release_value(self, text: str, type_: Type) -> None:
        words = dict(leaves(type_))
        for path in self.layout.pointers(type_):
            self.line(f"{self.layout.releaser(words[path])}(run, {text}{path});")

    def take(self, atoms: Sequence[Atom], dying: Owners, lent: Sequence[Atom] = ()) -> list[str]:
        """Values with a count each: a variable's own if this is its last use and nothing in `lent` needs it."""
        pinned = self.ownership.owners(lent)
        for atom in atoms:
            if isinstance(atom, Var) and atom in dying and atom not in pinned:
                del dying[atom]
            elif isinstance(atom, Var) and atom not in self.constants:
                self.retain(self.text(atom), atom.type)
        return [self.bare(atom) for atom in atoms]
