"""Monomorphisation: a copy of each definition for each type that it is used at.

Needs a typed program. Leaves no type variable, and only the functions that the program reaches.

    let id x = x    with    id 1, id "a"    becomes    let id (x : int) = x  let id_2 (x : string) = x

Library functions and higher-order functions get a copy for each *use*. That keeps the flow analysis exact enough
to see that the two calls in `grad (grad f)` differ, and lets a library copy carry the place of the user's call.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from attrs import define, field

from nablam.lang import syntax as s
from nablam.lang.core import Var
from nablam.lang.diagnostics import NOWHERE, Error, Span
from nablam.lang.graphs import components, reachable
from nablam.lang.infer import is_value
from nablam.lang.library import Library
from nablam.lang.names import Names
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.typed import Typed
from nablam.lang.types import (
    BUILTIN_ARITIES,
    BUILTIN_VARIANTS,
    FLOAT,
    Type,
    Variant,
    Variants,
    names_in,
    stem_of,
    uncurry,
    used_variants,
)
from nablam.lang.unify import LARGEST_TYPE

# Both count the nodes in the user's definitions beyond their first copies. Past the first, only code that reaches
# a derivative call is still copied for each use. Past the second, the program is refused.
COPY_BUDGET = 20_000
COPY_LIMIT = 300_000


def monomorphise(typed: Typed) -> s.Tree:
    specialiser = Specialiser(typed.library)
    return specialiser.finish(specialiser.term(s.Block(tuple(typed.statements), s.Literal(None))))


@define(eq=False)
class _Template:
    """A definition that is only there to be copied, and the copies asked for so far."""

    let: s.Let
    differentiates: bool = False
    copies: list["_Copy"] = field(factory=list)
    shared: dict[Hashable, "_Copy"] = field(factory=dict)


@define(eq=False)
class _Copy:
    template: _Template
    types: dict[str, Type]
    variables: dict[Var, Var]
    stamp: Span | None  # For library code, the user's call.
    context: Any  # What a subclass wants to carry from a use into the copy.


class Specialiser:
    """Copies typed terms at ground types.

    A block first notes its definitions, then copies the rest of itself, and then makes the copies that were asked
    for, last definition first. So a long chain of calls takes no stack, and one table can hold what each variable
    means at the moment.
    """

    def __init__(self, library: Library) -> None:
        self.library, self.solver = library, library.solver
        self.variants: Variants = dict(BUILTIN_VARIANTS)
        self.meanings: dict[Var, Var | _Template] = {}
        self.types: dict[str, Type] = {}
        self.stamp: Span | None = None
        self.place = NOWHERE  # That of the term that is being copied.
        self.context: Any = None
        self._instances: dict[Type, Type] = {}
        self._type_names = Names({*self.solver.variants, *BUILTIN_ARITIES})
        self._pending: list[_Copy] = []
        self._copied = 0

    def finish(self, main: s.Term) -> s.Tree:
        """The program of `main` and all the library code that it needs."""
        assert isinstance(main, s.Block)
        library = self.library_copies()
        types = {node.type for root in (*library, main) for node in s.descendants(root)}
        return s.Tree(used_variants(self.variants, types), tuple(library), main)

    def library_copies(self) -> list[s.Let]:
        """Make the copies of library code that have been asked for, each after those that it needs."""
        bindings: dict[Var, s.Binding] = {}
        while self._pending:
            for binding in self.make(self._pending.pop()).bindings:
                bindings[s.binders(binding.pattern)[0]] = binding
        graph = {
            variable: [n.binder for n in s.descendants(binding.value) if isinstance(n, s.Name) and n.binder]
            for variable, binding in reversed(bindings.items())
        }
        return [
            s.Let(tuple([bindings[variable] for variable in group]), len(group) > 1 or group[0] in graph[group[0]])
            for group in components(graph)
        ]

    def ground(self, type_: Type) -> Type:
        """The type without variables that `type_` stands for in the copy that is being made."""
        name, arguments = self.solver.head(type_)
        if name[0] == "'":
            return self.types.get(name) or self.solver.default(name)
        return self.instance(Type(name, tuple([self.ground(argument) for argument in arguments])))

    def instance(self, type_: Type) -> Type:
        """A declared type gets a declaration of its own for each choice of its arguments."""
        if type_.name in BUILTIN_VARIANTS or type_.name not in self.solver.variants:
            return type_
        if type_ not in self._instances:
            if len(names_in([type_])) > LARGEST_TYPE:
                raise Error(
                    "type", f"`{type_.name}` is needed at a type with more than {LARGEST_TYPE:,} parts", self.place
                )
            variant = self.solver.variants[type_.name]
            own = self._instances[type_] = Type(self._type_names.fresh(stem_of(type_))) if type_.arguments else type_
            outer, self.types = self.types, dict(zip(variant.parameters, type_.arguments, strict=True))
            self.variants[own.name] = Variant(variant.map_fields(self.ground).constructors)
            self.types = outer
        return self._instances[type_]

    def term(self, node: Any) -> Any:
        span = self.place = self.stamp or node.span
        type_ = self.ground(node.type)
        match node:
            case s.Name():
                return self.name(node, type_, span)
            case s.Literal(value):
                return s.Literal(float(value) if type_ == FLOAT and value is not None else value, span=span, type=type_)
            case s.Block(statements, result):
                parts = [self.statement(statement) for statement in statements]
                result = self.term(result)
                expanded = [self.copies(part) if isinstance(part, _Template) else [part] for part in reversed(parts)]
                return s.Block(
                    tuple([one for part in reversed(expanded) for one in part]), result, span=span, type=type_
                )
            case s.Lambda(parameters):
                self.declare(parameters)
            case s.Case(pattern) | s.For(pattern) | s.Comprehension(pattern):
                self.declare([pattern])
        return s.map_children(node, self.term, span=span, type=type_)

    def declare(self, patterns: Sequence[s.Term]) -> None:
        for pattern in patterns:
            self.meanings |= {v: Var(v.name, self.ground(v.type)) for v in s.binders(pattern)}

    def statement(self, statement: s.Statement) -> s.Statement | _Template:
        if not isinstance(statement, s.Let):
            term: s.Term = self.term(statement)
            return term
        if is_template(statement):
            return self.template(statement)
        self.declare([binding.pattern for binding in statement.bindings])
        return s.map_children(statement, self.term, span=self.stamp or statement.span)

    def template(self, let: s.Let) -> _Template:
        template = _Template(let)
        self.meanings |= dict.fromkeys(_defined(let), template)
        for name in s.descendants(let):
            if isinstance(name, s.Name):
                meaning = name.binder and self.meaning(name.binder)
                called = meaning.differentiates if isinstance(meaning, _Template) else False
                template.differentiates |= called or (not name.binder and name.name in DERIVATIVES)
        return template

    def meaning(self, variable: Var) -> Var | _Template | None:
        if variable not in self.meanings and variable in self.library.definitions:
            self.template(self.library.definitions[variable])
        return self.meanings.get(variable)

    def name(self, node: s.Name, type_: Type, span: Span) -> s.Term:
        if node.binder is None:
            return s.Name(node.name, span=span, type=type_)
        meaning = self.meaning(node.binder)
        assert meaning
        if isinstance(meaning, _Template):
            meaning = self.request(meaning, node.binder, [self.ground(t) for t in node.instance], span)
        return s.Name(meaning.name, meaning, span=span, type=type_)

    def request(self, template: _Template, variable: Var, instance: Sequence[Type], span: Span) -> Var:
        """The copy of `variable` for one use."""
        let, builtin = template.let, variable in self.library.definitions
        if sum(len(names_in([type_])) for type_ in instance) > LARGEST_TYPE:
            raise Error("type", f"this is used at a type with more than {LARGEST_TYPE:,} parts", span)
        types = dict(zip(let.quantified, instance, strict=True))
        variables = self.variables_at(let, types)
        function = variables[variable].type.name == "->" and is_template(let)
        key = (tuple(instance), span if builtin and function else None)
        affordable = self._copied < COPY_BUDGET or template.differentiates
        own = function and affordable and (builtin or self.higher_order(let, variables))
        if own or key not in template.shared:
            template.shared[key] = copy = _Copy(template, types, variables, span if builtin else None, self.context)
            if template.copies and not builtin and not self.stamp:
                self._copied += sum(1 for _ in s.descendants(let))
            if self._copied > COPY_LIMIT:
                message = f"the copies of `{variable.name}` and others come to more than {COPY_LIMIT:,} nodes"
                raise Error("type", message, span, "each use of a polymorphic or higher-order function is a copy")
            template.copies.append(copy)
            if builtin:
                self._pending.append(copy)
        return template.shared[key].variables[variable]

    def copy_of(self, variable: Var, instance: Sequence[Type], span: Span, name: str) -> Var:
        """A new copy of a built-in function, under another name."""
        template = _Template(self.library.definitions[variable])
        types = dict(zip(template.let.quantified, instance, strict=True))
        variables = self.variables_at(template.let, types)
        variables[variable] = Var(name, variables[variable].type)
        self._pending.append(_Copy(template, types, variables, span, self.context))
        return variables[variable]

    def variables_at(self, let: s.Let, types: dict[str, Type]) -> dict[Var, Var]:
        outer = {name: self.types[name] for name in types if name in self.types}
        self.types |= types
        variables = {v: Var(v.name, self.ground(v.type)) for v in _defined(let)}
        self.types |= outer
        return variables

    def higher_order(self, let: s.Let, variables: dict[Var, Var]) -> bool:
        """Whether a function goes into or comes out of one of the definitions."""
        for binding in let.bindings:
            arity = len(s.merge_lambdas(binding.value)[0]) if isinstance(binding.value, s.Lambda) else None
            for variable in s.binders(binding.pattern):
                parameters, result = uncurry(variables[variable].type, arity)
                if any(map(self.has_function, [*parameters, result])):
                    return True
        return False

    def has_function(self, type_: Type) -> bool:
        return "->" in reachable(names_in([type_]), lambda n: self.variants[n].mentions() if n in self.variants else ())

    def copies(self, template: _Template) -> list[s.Statement]:
        return [self.make(copy) for copy in template.copies]

    def make(self, copy: _Copy) -> s.Let:
        let, outer = copy.template.let, (self.stamp, self.context)
        self.stamp, self.context = copy.stamp or self.stamp, copy.context
        self.types |= copy.types
        self.meanings |= copy.variables
        made = s.map_children(let, self.term, span=self.stamp or let.span, quantified=())
        self.meanings |= dict.fromkeys(copy.variables, copy.template)
        self.stamp, self.context = outer
        return made


def is_template(let: s.Let) -> bool:
    """Whether a definition has no effect and something to specialise, so that it is made anew for its uses."""
    functions = all(isinstance(b.pattern, s.Name) and isinstance(b.value, s.Lambda | s.Name) for b in let.bindings)
    return bool(let.quantified) or (functions and all(is_value(binding.value) for binding in let.bindings))


def _defined(let: s.Let) -> list[Var]:
    return [variable for binding in let.bindings for variable in s.binders(binding.pattern)]
