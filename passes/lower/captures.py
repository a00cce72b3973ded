"""Explicit captures: what a closure stands for, decided on the source, before any pass can inline or lift.

Needs `mono`. Leaves no function that uses a local variable from outside itself. So from here on a closure stands for
the arguments that it has, and what it still takes from around it is top-level.

    let scale w b = fun x -> w * x    becomes    let scale w b = let scale_fun w x = w * x in scale_fun w
"""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from nablam.lang.core import Var
from nablam.lang.parse import syntax as s
from nablam.lang.types import arrow


def make_captures_explicit(tree: s.Tree) -> s.Tree:
    closer = _Closer()
    top = tuple([closer.top_level(statement) for statement in tree.main.statements])
    main = evolve(tree.main, statements=top, result=closer.term(tree.main.result))
    return s.Tree(tree.variants, tuple([closer.top_level(let) for let in tree.library]), main)


class _Closer:
    """`order` numbers the local variables as they are bound. `meanings` has their terms in the current function."""

    def __init__(self) -> None:
        self.enclosing = "main"
        self.order: dict[Var, int] = {}
        self.meanings: dict[Var | None, s.Name | s.Apply] = {}

    def top_level(self, statement: s.Statement) -> Any:
        self.enclosing = next((variable.name for variable in s.defined(statement)), "main")
        if not isinstance(statement, s.Let):
            return self.term(statement)
        return evolve(statement, bindings=tuple([evolve(b, value=self.term(b.value)) for b in statement.bindings]))

    def note(self, variables: Sequence[Var]) -> None:
        for variable in variables:
            self.order.setdefault(variable, len(self.order))

    def term(self, node: Any) -> Any:
        match node:
            case s.Name(_, binder) if binder in self.meanings:
                return evolve(self.meanings[binder], span=node.span)
            case s.Apply(s.Name(_, binder), arguments) if isinstance(head := self.meanings.get(binder), s.Apply):
                return evolve(node, function=head.function, arguments=(*head.arguments, *map(self.term, arguments)))
            case s.Lambda():
                captures = self.captures(node)
                code = self.code(node, captures)
                return self.named(code, captures, node) if captures else code
            case s.Let():
                return self.let(node)
            case s.Case(pattern) | s.Comprehension(pattern):
                self.note(s.binders(pattern))
            case s.For():
                self.note(s.binders(*node.patterns))
        return s.map_children(node, self.term)

    def captures(self, *functions: s.Term) -> list[Var]:
        """Those bound inside the functions have not been noted yet."""
        return sorted([v for v in s.binders(*functions) if v in self.order], key=self.order.__getitem__)

    def named(self, code: s.Lambda, captures: Sequence[Var], original: s.Term) -> s.Block:
        name, span = _name(Var(f"{self.enclosing}_fun", code.type), code), code.span
        let = s.Let((s.Binding(name, code, span=span),), span=span)
        return s.Block((let,), self.applied(name, captures, original), span=span, type=original.type)

    def applied(self, code: s.Term, captures: Sequence[Var], original: s.Term) -> Any:
        arguments = tuple([self.term(_name(variable, original)) for variable in captures])
        return s.Apply(code, arguments, span=original.span, type=original.type) if captures else code

    def code(self, function: s.Lambda, captures: Sequence[Var], group: Sequence[tuple[Var, Var]] = ()) -> s.Lambda:
        """`function` with its captures as its first parameters. `group` has those that it may call, with their code."""
        outer, self.meanings = self.meanings, {v: _name(Var(v.name, v.type), function) for v in captures}
        parameters = (*self.meanings.values(), *function.parameters)
        self.refer(group, captures, function)
        self.note(s.binders(*function.parameters))
        body, self.meanings = self.term(function.body), outer
        if isinstance(body, s.Lambda):  # It must not become one function with this one, and so gain its arguments.
            body = self.named(body, (), body)
        return s.Lambda(parameters, body, span=function.span, type=arrow([v.type for v in captures], function.type))

    def refer(self, group: Sequence[tuple[Var, Var]], captures: Sequence[Var], place: s.Term) -> None:
        for variable, code in group:
            self.meanings[variable] = self.applied(_name(code, place), captures, _name(variable, place))

    def let(self, let: s.Let) -> s.Let:
        """Functions that call each other share their captures. One that has none is as good as top-level."""
        functions = [b for b in let.bindings if isinstance(b.pattern, s.Name) and isinstance(b.value, s.Lambda)]
        shared = self.captures(*[binding.value for binding in functions]) if let.recursive else None
        captures = {s.binders(b.pattern)[0]: self.captures(b.value) if shared is None else shared for b in functions}
        codes = {f: Var(f.name, arrow([v.type for v in own], f.type)) for f, own in captures.items() if own}
        self.note([variable for variable in s.defined(let) if captures.get(variable, True)])

        def rewritten(binding: s.Binding) -> s.Binding:
            match binding:
                case s.Binding(s.Name(_, Var() as f) as name, s.Lambda() as function) if f in codes:
                    code = self.code(function, captures[f], [*codes.items()] if let.recursive else ())
                    self.refer([(f, codes[f])], captures[f], name)
                    return evolve(binding, pattern=_name(codes[f], name), value=code)
            return evolve(binding, value=self.term(binding.value))

        return evolve(let, bindings=tuple([rewritten(binding) for binding in let.bindings]))


def _name(variable: Var, place: s.Node) -> s.Name:
    return s.Name(variable.name, variable, span=place.span, type=variable.type)
