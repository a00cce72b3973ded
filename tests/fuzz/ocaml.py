"""A program with no derivative in real OCaml, which shares only the parser and the printer with the reference."""

import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from attrs import evolve

from nablam.lang.diagnostics import Source
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.show.printer import show_item

OCAML = shutil.which("ocaml")
PRELUDE = Path(__file__).with_name("prelude.ml")


def run_in_ocaml(text):
    """What the program prints, and whether an exception ends it."""
    numbers = count(1)

    def in_order(terms, build):
        """OCaml evaluates operands from right to left, so each gets a `let`."""
        names = [s.Name(f"operand_{next(numbers)}") for _ in terms]
        lets = [s.Let((s.Binding(name, rewrite(term)),)) for name, term in zip(names, terms, strict=True)]
        return s.Block(tuple(lets), build(*names))

    def rewrite(node):
        match node:
            case s.Case(_, guard, body):
                return evolve(node, guard=guard and rewrite(guard), body=rewrite(body))
            case s.Binding(_, value):
                return evolve(node, value=rewrite(value))
            case s.Lambda(_, body):
                return evolve(node, body=rewrite(body))
            case s.Apply(s.Name(name) as function, arguments) if name not in ("&&", "||"):
                return in_order(arguments, lambda *names: s.Apply(function, names))
            case s.Apply(function, arguments) if not isinstance(function, s.Name):
                return in_order([function, *arguments], lambda head, *names: s.Apply(head, names))
            case s.Construct(_, s.Tuple(items)):
                return in_order(items, lambda *names: evolve(node, argument=s.Tuple(names)))
            case s.Tuple(items) | s.List(items) | s.Array(items) | s.Record(_, items, None):
                return in_order(items, lambda *names: evolve(node, items=names))
            case s.Record(_, items, base):
                return in_order([base, *items], lambda old, *names: evolve(node, base=old, items=names))
            case s.Field(record, _, value) if value:
                return in_order([record, value], lambda record, value: evolve(node, record=record, value=value))
            case s.Comprehension(index, size, item):
                return rewrite(s.Apply(s.Name("Array.init"), (size, s.Lambda((index,), item))))
            case s.For(index, first, last, step, body, state, start) if state:
                return rewrite(
                    s.Apply(s.Name("carry"), (first, last, s.Literal(step), start, s.Lambda((index, state), body)))
                )
        return s.map_children(node, rewrite)

    items = [rewrite(item) if isinstance(item, s.Let) else item for item in parse(Source("random.nab", text))]
    source = PRELUDE.read_text(encoding="utf-8") + "\n".join(line.text for item in items for line in show_item(item))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "random_program.ml")).write_text(source, encoding="utf-8")
        done = subprocess.run([OCAML, "-w", "-a", path], capture_output=True, encoding="utf-8", check=False, timeout=60)
    assert not done.returncode or "Exception" in done.stderr, done.stderr
    return done.stdout, bool(done.returncode)
