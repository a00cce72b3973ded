"""A session: entries that are checked and run one at a time, each seeing the definitions and refs of those before."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from nablam.lang.core import Var
from nablam.lang.diagnostics import NOWHERE, Notice
from nablam.lang.graphs import reachable
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.lint import warnings
from nablam.lang.infer.scope import Scope
from nablam.lang.infer.typed import Typed
from nablam.lang.library import Library
from nablam.lang.parse import syntax as s
from nablam.lang.types import Type, Variants
from nablam.passes.lower.anf import to_anf
from nablam.passes.lower.derive import derive
from nablam.passes.lower.mono import Specialiser, is_template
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


class _Definition(NamedTuple):
    number: int
    written: s.Item
    let: s.Let


class Session:
    """Derivatives have their reference meaning here, since a later entry may differentiate any earlier closure.

    A function is kept as its definition, and specialised anew for each entry. Any other value is kept as itself.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.library = Library()
        self.scope = self.library.scope()
        self.definitions: dict[Var, _Definition] = {}
        self.declarations: list[tuple[int, s.Declaration]] = []
        self.values: dict[Var, Value] = {}
        self._items = 0

    def run(self, items: Sequence[s.Item], warn: Callable[[Notice], object]) -> list[Answer]:
        """Run an entry. If it fails, none of its definitions is made."""
        solver, scope = self.library.solver, self.scope.copy()
        # A weak type that the entry decides stays decided once the entry has begun to run, as it may write the cell.
        with solver.undone(unless_whole=True):
            groups = Inference(solver, scope).grouped(items)
            statements = [statement for group in groups for statement in group]
            for notice in warnings(statements, solver):
                warn(notice)
            solver.settle()
        defined = [(let, v) for let in statements if isinstance(let, s.Let) for v in _variables(let)]
        names = [s.Name(v.name, v, tuple(map(Type, let.quantified)), type=v.type) for let, v in defined]
        tree, inputs = self._specialise(statements, names)
        results = run(
            to_anf(derive(tree, open_ended=True), list(inputs.values()), catching=True),
            self.machine,
            [self.values[v] for v in inputs],
        )[2:]
        self.values |= {v: value for (let, v), value in zip(defined, results, strict=True) if not is_template(let)}
        self._record(items, groups)
        self._adopt(scope)  # Last, so that a Ctrl-C on the way here leaves no name without its value.
        return [
            Answer(v.name, solver.readable(v.type, weak=True)[0], value, layout, tree.variants)
            for (_, v), value, layout in zip(defined, results, tree.main.result.type.arguments[2:], strict=True)
        ]

    def type_of(self, term: s.Term) -> Type:
        """The most general type of `term`. Asking decides no weak type."""
        solver = self.library.solver
        with solver.undone():
            return solver.readable(Inference(solver, self.scope.copy()).items([term])[0].type)[0]

    def signature(self, name: s.Name) -> Type:
        scheme = self.scope.values.get(name.name)
        return (
            self.library.solver.readable(scheme.variable.type, weak=True)[0]
            if scheme and not scheme.outside
            else self.type_of(name)
        )

    def program(self, term: s.Term) -> Typed:
        """`term` after the definitions that it reaches. Call this and use the result under `solver.undone()`."""
        (statement,) = Inference(self.library.solver, self.scope.copy()).items([term])
        self.library.solver.settle()
        needed = self._needed(self._reached([statement], through_values=True))
        own = [(each.number, each.written) for each in needed if isinstance(each.written, s.Let)]
        written = sorted([*self.declarations, *own])
        return Typed([*[item for _, item in written], term], [*[each.let for each in needed], statement], self.library)

    def current_declarations(self) -> list[s.Item]:
        """The type declarations that no later one has replaced."""
        last = {name: item for _, item in self.declarations for name in _declared(item)}
        return list(dict.fromkeys(last.values()))

    def _record(self, items: Sequence[s.Item], groups: list[list[s.Statement]]) -> None:
        for item, statements in zip(items, groups, strict=True):
            self._items += 1
            if isinstance(item, s.Declaration):
                self.declarations.append((self._items, item))
            for let in [statement for statement in statements if isinstance(statement, s.Let)]:
                self._items += isinstance(item, s.Module)
                self.definitions |= dict.fromkeys(_variables(let), _Definition(self._items, item, let))

    def _adopt(self, scope: Scope) -> None:
        """A type that is declared again takes over its name in messages, and the first one becomes `tree_1`."""
        solver, self.scope = self.library.solver, scope
        for name, meaning in scope.types.items():
            if name in solver.variants and meaning.meaning.name.rstrip("0123456789") == f"{name}_":
                others = {unique: title for unique, title in solver.titles.items() if title != name}
                solver.titles = others | {name: f"{name}_1", meaning.meaning.name: name}

    def _reached(self, roots: Iterable[s.Node], through_values: bool) -> dict[Var, None]:
        """The earlier variables that `roots` need, so that the cost of an entry does not grow with the session."""

        def used(nodes: Iterable[s.Node]) -> list[Var]:
            names = [name for node in nodes for name in s.descendants(node) if isinstance(name, s.Name)]
            return [name.binder for name in names if name.binder and name.binder in self.definitions]

        return reachable(
            used(roots), lambda v: used([self.definitions[v].let] * (through_values or v not in self.values))
        )

    def _needed(self, variables: Iterable[Var]) -> list[_Definition]:
        return sorted({self.definitions[variable] for variable in variables})

    def _specialise(self, statements: list[s.Statement], names: list[s.Name]) -> tuple[s.Tree, dict[Var, Var]]:
        specialiser, reached = Specialiser(self.library, models=True), self._reached(statements, through_values=False)
        inputs = specialiser.fresh([v for v in reached if v in self.values], specialiser.types, NOWHERE)
        specialiser.meanings |= inputs
        templates = [each.let for each in self._needed(v for v in reached if v not in self.values)]
        # Two more items, so that this is a tuple for any number of names.
        items: tuple[s.Term, ...] = (s.Literal(None), s.Literal(None), *names)
        result = s.Tuple(items, type=Type("*", tuple([item.type for item in items])))
        return specialiser.tree(s.Block((*templates, *statements), result)), inputs


def named(item: s.Item) -> s.Item:
    """An expression as the definition of `it`."""
    if not isinstance(item, s.Term):
        return item
    return s.Let((s.Binding(s.Name("it", span=item.span), item, span=item.span),), span=item.span)


def _declared(item: s.Declaration) -> list[str]:
    if isinstance(item, s.TypeGroup):
        return [definition.name for definition in item.definitions]
    return [f"exception {each.name}" for each in item.constructors] if isinstance(item, s.Exceptions) else []


def _variables(let: s.Let) -> list[Var]:
    return [variable for binding in let.bindings for variable in s.binders(binding.pattern)]
