"""A session: entries that are checked and run one at a time, each seeing the definitions and refs of those before."""

from typing import NamedTuple

from nablam.lang import syntax as s
from nablam.lang.core import Var
from nablam.lang.diagnostics import Notice, Source
from nablam.lang.infer import Inference
from nablam.lang.library import Library
from nablam.lang.lint import warnings
from nablam.lang.scope import Scope
from nablam.lang.sources import parse_with_uses
from nablam.lang.types import Type, Variants
from nablam.passes.anf import to_anf
from nablam.passes.derive import derive
from nablam.passes.mono import Specialiser, is_template
from nablam.runtime.interpreter import run
from nablam.runtime.machine import Machine
from nablam.runtime.values import Value


class Answer(NamedTuple):
    """A name that an entry has defined. `type` is for people, and `layout` says how to read `value`."""

    name: str
    type: Type
    value: Value
    layout: Type
    variants: Variants


class Session:
    """Derivatives have their reference meaning here, since a later entry may differentiate any earlier closure.

    A function is kept as its definition, and specialised anew for each entry. Any other value is kept as itself.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.library = Library()
        self.scope = Scope(self.library.find)
        self.templates: list[s.Let] = []
        self.values: dict[Var, Value] = {}
        self.notices: list[Notice] = []

    def enter(self, source: Source) -> list[Answer]:
        """Run an entry. If it fails, none of its definitions is made."""
        items = [_named(item) for item in parse_with_uses(source)]
        solver, scope = self.library.solver, self.scope.copy()
        # A weak type that the entry decides stays decided once the entry has begun to run, as it may write the cell.
        with solver.undone_on_failure():
            statements = Inference(solver, scope).items(items)
            self.notices = list(warnings(statements, solver))
            solver.settle()
        lets = [statement for statement in statements if isinstance(statement, s.Let)]
        defined = [(let, v) for let in lets for binding in let.bindings for v in s.binders(binding.pattern)]
        names = [s.Name(v.name, v, tuple(map(Type, let.quantified)), type=v.type) for let, v in defined]
        tree, inputs = self._specialise(statements, names)
        results = run(to_anf(derive(tree), inputs), self.machine, list(self.values.values()))[2:]
        self.scope = scope
        self.templates += [let for let in lets if is_template(let)]
        answers = []
        for (let, variable), value, layout in zip(defined, results, tree.main.result.type.arguments[2:], strict=True):
            if not is_template(let):
                self.values[variable] = value
            answers.append(Answer(variable.name, solver.readable(variable.type)[0], value, layout, tree.variants))
        return answers

    def _specialise(self, statements: list[s.Statement], names: list[s.Name]) -> tuple[s.Tree, list[Var]]:
        specialiser = Specialiser(self.library)
        inputs = [Var(variable.name, specialiser.ground(variable.type)) for variable in self.values]
        specialiser.meanings |= zip(self.values, inputs, strict=True)
        # Two more items, so that this is a tuple for any number of names.
        items: tuple[s.Term, ...] = (s.Literal(None), s.Literal(None), *names)
        result = s.Tuple(items, type=Type("*", tuple([item.type for item in items])))
        return specialiser.finish(specialiser.term(s.Block((*self.templates, *statements), result))), inputs


def _named(item: s.Item) -> s.Item:
    """An expression defines `it`."""
    if isinstance(item, s.Let | s.TypeGroup):
        return item
    return s.Let((s.Binding(s.Name("it", span=item.span), item, span=item.span),), span=item.span)
