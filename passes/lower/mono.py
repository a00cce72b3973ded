"""Monomorphisation: a copy of each definition for each type that it is used at.

Needs a typed program. Leaves no type variable, and only the functions that the program reaches.

    let id x = x    with    id 1, id "a"    becomes    let id (x : int) = x  let id_2 (x : string) = x

Library functions and higher-order functions get a copy for each *use*. That keeps the flow analysis exact enough
to see that the two calls in `grad (grad f)` differ, and lets a library copy carry the place of the user's call.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, TypeGuard

from attrs import define, evolve, field, frozen

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.infer.answers import decide_answers
from nablam.lang.infer.shapes import is_value
from nablam.lang.infer.typed import Typed
from nablam.lang.infer.unify import holds
from nablam.lang.library import Library
from nablam.lang.models import has_models
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.types import FLOAT, Type, names_in, uncurry, used_variants
from nablam.passes.lower.ground import Grounder, Substitution

# Both count the nodes in the user's definitions beyond their first copies, with the library code that those use.
# Past the first, only code that reaches a derivative call is still copied for each use. Past the second, the program
# is refused.
COPY_BUDGET = 20_000
COPY_LIMIT = 300_000
# A use inside a copy is a new use, so copies can double at each definition. Past this many, a place shares.
COPIES_FOR_A_PLACE = 8

_SIGN_NAMES = "bang dollar percent and star plus minus dot slash colon less equal greater question at caret bar tilde"
_SIGNS = dict(zip("!$%&*+-./:<=>?@^|~", _SIGN_NAMES.split(), strict=True))


def monomorphise(typed: Typed) -> s.Tree:
    program = s.Block(tuple(typed.statements), s.Literal(None))
    tree = Specialiser(typed.library).tree(program)
    return Specialiser(typed.library, models=True).tree(program) if has_models(tree) else tree


@frozen(eq=False)
class Use:
    """One use of library code by the user's. All that is copied for it has its place.

    A recursive function with a function to call outlasts inlining. It gets the name `title`, such as `loss_map`.
    """

    span: Span
    title: str = ""


@define(eq=False)
class _Template:
    """A definition that is only there to be copied. `types` has the type variables of the definitions around it."""

    let: s.Let
    types: dict[str, Type] = field(factory=dict)
    size: int = 0
    differentiates: bool = False
    wanted: list["_Copy"] = field(factory=list)
    shared: dict[Hashable, "_Copy"] = field(factory=dict)
    asked: Counter[Span] = field(factory=Counter)


@frozen(eq=False)
class _Copy:
    template: _Template
    types: Substitution
    variables: dict[Var, Var]
    use: Use | None


class Specialiser:
    """Copies typed terms at ground types.

    A block first notes its definitions, then copies the rest of itself, and then makes the copies that were asked
    for, last definition first. So a long chain of calls takes no stack, and one table can hold what each variable
    means at the moment. `types` and `use` are those of the copy that is being made.
    """

    def __init__(self, library: Library, models: bool = False) -> None:
        """With `models`, a local function has one copy for each type, so that a closure captures it only once."""
        self.models, self.top_level = models, set[s.Statement]()
        self.library, self.grounder = library, Grounder(library.solver)
        self.meanings: dict[Var, Var | _Template] = {}
        self.types = Substitution()
        self.use: Use | None = None
        self.owner = ""  # The name of the user's function that is being copied.
        self._wanted_from_library: list[_Copy] = []
        self._callees: dict[Hashable, s.Name] = {}
        self._copied = 0
        self._functions = {"->": True}  # Which types hold one.

    def tree(self, program: s.Block) -> s.Tree:
        """The copy of `program`, with all the library code that it needs."""
        decide_answers(program, self.library.solver)
        self.top_level = {*program.statements}
        main, library = self.term(program), self.library_copies()
        types = {node.type for node in s.descendants(*library, main)}
        return s.Tree(used_variants(self.grounder.variants, types), tuple(library), main)

    def library_copies(self) -> list[s.Let]:
        """Make the copies of library code that have been asked for, each after those that it needs."""
        bindings: dict[Var, s.Binding] = {}
        while self._wanted_from_library:
            for binding in self.make(self._wanted_from_library.pop()).bindings:
                bindings[s.binders(binding.pattern)[0]] = binding
        graph = {variable: s.binders(binding.value) for variable, binding in reversed(bindings.items())}
        return [s.Let(tuple([bindings[v] for v in group]), is_cyclic(group, graph)) for group in components(graph)]

    def term(self, node: Any) -> Any:
        span = self.use.span if self.use else node.span
        type_ = self.grounder.ground(node.type, self.types, span)
        match node:
            case s.Name():
                return self.name(node, type_, span)
            case s.Apply(s.Name() as function, arguments) if key := self.passed_on(node, type_):
                callee = self._callees[key] = self._callees.get(key) or self.term(function)
                arguments = tuple([self.term(argument) for argument in arguments])
                return s.Apply(evolve(callee, span=function.span), arguments, span=span, type=type_)
            case s.Literal(int(value)) if type_ == FLOAT:
                return s.Literal(float(value), span=span, type=type_)
            case s.Block(statements, result):
                parts = [self.template(part) if is_template(part) else self.term(part) for part in statements]
                result = self.term(result)
                made = [self.copies(part) if isinstance(part, _Template) else [part] for part in reversed(parts)]
                return s.Block(tuple([one for part in reversed(made) for one in part]), result, span=span, type=type_)
            case s.Let():
                self.meanings |= self.fresh(s.defined(node), self.types, span)
            case s.Lambda() | s.Case() | s.For() | s.Comprehension():
                self.meanings |= self.fresh(s.binders(*s.patterns_of(node)), self.types, span)
            case s.Record(base=base) if base:
                return self.updated(s.map_children(node, self.term, span=span, type=type_))
        return s.map_children(node, self.term, span=span, type=type_)

    def updated(self, record: s.Record) -> s.Term:
        """A `with` that changes the record's type goes from one declaration to another, and so names every field."""
        if not record.base or record.base.type == record.type:
            return record
        (declared,) = self.grounder.variants[record.base.type.name].constructors
        kept = {
            n: Var(n, field)
            for n, field in zip(declared.labels, declared.fields, strict=True)
            if n not in record.labels
        }
        names = tuple([s.Name(label, variable, type=variable.type) for label, variable in kept.items()])
        pattern = s.Record(tuple(kept), names, open=True, type=record.base.type) if kept else s.Wildcard()
        whole = evolve(record, labels=(*record.labels, *kept), items=(*record.items, *names), base=None)
        return s.Match(record.base, (s.Case(pattern, None, whole),), span=record.span, type=record.type)

    def passed_on(self, call: s.Apply, result: Type) -> Hashable:
        """What decides the copy for a call of the user's, if its only functions are the caller's own variables.

        In `f g (f g x)` the two calls can share one, and a chain of such definitions then does not double.
        """
        binder = call.function.binder if isinstance(call.function, s.Name) else None
        if self.use or not binder or binder in self.library.definitions or self.holds_function(result):
            return None
        template = self.meanings[binder]
        if not isinstance(template, _Template):
            return None
        type_ = self.grounder.ground(call.function.type, self.types, call.span)
        passed = [a for a, t in zip(call.arguments, uncurry(type_)[0], strict=False) if self.holds_function(t)]
        meanings = [self.meanings.get(a.binder) if isinstance(a, s.Name) and a.binder else None for a in passed]
        known = meanings and all(isinstance(meaning, Var) for meaning in meanings)
        return (template, binder, type_, *meanings) if known and not template.differentiates else None

    def holds_function(self, type_: Type) -> bool:
        return any(holds(self.grounder.variants, name, self._functions) for name in names_in([type_]))

    def fresh(self, variables: Sequence[Var], types: Substitution, span: Span) -> dict[Var, Var]:
        return {v: Var(_spelled(v.name), self.grounder.ground(v.type, types, span)) for v in variables}

    def template(self, let: s.Let) -> _Template:
        template = _Template(let, self.types.variables)
        self.meanings |= dict.fromkeys(s.defined(let), template)
        for node in s.descendants(let):
            template.size += 1
            match node:
                case s.Name(name, None):
                    template.differentiates |= name in DERIVATIVES
                case s.Name(_, Var() as variable) if isinstance(other := self.meaning(variable), _Template):
                    template.differentiates |= other.differentiates
                    if other is not template and variable in self.library.definitions and not self.is_shared(variable):
                        template.size += other.size
        return template

    def is_shared(self, variable: Var) -> bool:
        """By two underscores, a library function says that it never fails, and so needs no place of the user's."""
        return variable.name.startswith("__") and variable in self.library.definitions

    def meaning(self, variable: Var) -> Var | _Template | None:
        if variable not in self.meanings and variable in self.library.definitions:
            self.template(self.library.definitions[variable])
        return self.meanings.get(variable)

    def name(self, node: s.Name, type_: Type, span: Span) -> s.Name:
        if node.binder is None:
            return s.Name(node.name, span=span, type=type_)
        meaning = self.meaning(node.binder)
        assert meaning
        if isinstance(meaning, _Template):
            instance = tuple([self.grounder.ground(argument, self.types, span) for argument in node.instance])
            meaning = self.request(meaning, node.binder, instance, type_, span)
        return s.Name(meaning.name, meaning, span=span, type=type_)

    def request(self, template: _Template, variable: Var, instance: tuple[Type, ...], type_: Type, span: Span) -> Var:
        """The copy of `variable` for one use, at which it has the type `type_`."""
        builtin = variable in self.library.definitions
        function = type_.name == "->" and is_template(template.let) and not self.is_shared(variable)
        function &= not self.models or builtin or template.let in self.top_level
        key = (instance, span if builtin and function else None)
        copy = template.shared.get(key)
        template.asked[span] += not (builtin or self.use)
        affordable = (
            self._copied < COPY_BUDGET and template.asked[span] <= COPIES_FOR_A_PLACE
        ) or template.differentiates
        if not copy or (function and affordable and (builtin or self.higher_order(copy))):
            if template.wanted and not builtin and not self.use:
                self._copied += template.size
            if self._copied > COPY_LIMIT:
                message = f"the copies of `{variable.name}` and others come to more than {COPY_LIMIT:,} nodes"
                raise Error("type", message, span, "each use of a polymorphic or higher-order function is a copy")
            copy = template.shared[key] = self.copy(
                template, instance, self.use or (self.new_use(variable, type_, span) if builtin else None)
            )
            (self._wanted_from_library if builtin else template.wanted).append(copy)
        return copy.variables[variable]

    def new_use(self, variable: Var, type_: Type, span: Span) -> Use:
        own = self.owner and any(map(self.holds_function, uncurry(type_)[0]))
        verb = variable.name.rpartition(".")[2].removesuffix("_left")
        return Use(span, f"{self.owner}_{verb}" if own else variable.name)

    def request_as(self, name: str, variable: Var, instance: Sequence[Type], use: Use) -> Var:
        """A new copy of a built-in function, under another name."""
        copy = self.copy(_Template(self.library.definitions[variable]), instance, use)
        copy.variables[variable] = Var(name, copy.variables[variable].type)
        self._wanted_from_library.append(copy)
        return copy.variables[variable]

    def copy(self, template: _Template, instance: Sequence[Type], use: Use | None) -> _Copy:
        let = template.let
        types = Substitution(template.types | dict(zip(let.quantified, instance, strict=True)))
        copy = _Copy(template, types, self.fresh(s.defined(let), types, use.span if use else let.span), use)
        if (
            use
            and use.title
            and let.recursive
            and next(iter(copy.variables)) in self.library.definitions
            and self.higher_order(copy)
        ):
            copy.variables.update({old: Var(use.title, new.type) for old, new in copy.variables.items()})
        return copy

    def higher_order(self, copy: _Copy) -> bool:
        """Whether a function goes into or comes out of one of the definitions."""
        for binding in copy.template.let.bindings:
            arity = len(s.merge_lambdas(binding.value)[0]) if isinstance(binding.value, s.Lambda) else None
            for variable in s.binders(binding.pattern):
                parameters, result = uncurry(copy.variables[variable].type, arity)
                if any(map(self.holds_function, [*parameters, result])):
                    return True
        return False

    def copies(self, template: _Template) -> list[s.Let]:
        return [self.make(copy) for copy in template.wanted]

    def make(self, copy: _Copy) -> s.Let:
        let, outer = copy.template.let, (self.types, self.use, self.owner)
        self.types, self.use = copy.types, copy.use
        self.owner = self.owner or next((variable.name for variable in copy.variables.values()), "")
        self.meanings |= copy.variables
        made = s.map_children(let, self.term, span=self.use.span if self.use else let.span, quantified=())
        self.meanings |= dict.fromkeys(copy.variables, copy.template)
        self.types, self.use, self.owner = outer
        return made


def _spelled(name: str) -> str:
    """An operator is a function like any other from here on: `+|` is `plus_bar`."""
    if name[-1] not in _SIGNS:
        return name
    start = re.match(r"(?:\w[\w']*\.)*(?:let|and)?", name)
    words = [_SIGNS[sign] for sign in name[start.end() if start else 0 :]]
    return "_".join([name[: -len(words)], *words]).replace("._", ".").lstrip("_")


def is_template(let: s.Statement) -> TypeGuard[s.Let]:
    """Whether this is a definition with no effect and something to specialise, which is made anew for its uses."""
    if not isinstance(let, s.Let):
        return False
    functions = all(isinstance(b.pattern, s.Name) and isinstance(b.value, s.Lambda | s.Name) for b in let.bindings)
    return bool(let.quantified) or (functions and all(is_value(binding.value) for binding in let.bindings))
