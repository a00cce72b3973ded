"""A-normal form: from the syntax tree to the core IR.

Needs `derive`. Leaves flat blocks whose operands are atoms, matches that test one constructor, and a name for
every function. The order of the bindings is the order of evaluation.

    f (x * x) + 1.0    becomes    let mul = x * x in let f_result = f mul in f_result + 1.0
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import assert_never

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Const, Function, Var
from nablam.lang.infer.patterns import Decision, decide, leaves
from nablam.lang.names import Names
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.rewrite import Build
from nablam.lang.types import (
    BUILTIN_EXCEPTIONS,
    CONS,
    EXN,
    FLOAT,
    NIL,
    UNIT,
    Type,
    Variant,
    Variants,
    tuple_of,
    uncurry,
)
from nablam.passes.lower.matching import Value, emit_match, whole
from nablam.passes.lower.records import RecordBuilder


def to_anf(tree: s.Tree, inputs: Sequence[Var] = (), catching: bool = False) -> c.Program:
    """`inputs` are variables that the tree uses and does not bind. With `catching`, a handler may come later."""
    handlers = (node for node in s.descendants(*tree.library, tree.main) if isinstance(node, s.Match) and node.handlers)
    catching = catching or any(handlers)
    converter = Converter(
        {EXN.name: Variant(BUILTIN_EXCEPTIONS)} | tree.variants if catching else tree.variants, catching
    )
    parameters = [Var(variable.name, converter.type(variable)) for variable in inputs]
    converter.meanings |= zip(inputs, parameters, strict=True)

    def main() -> Atom:
        for let in tree.library:
            converter.let(let)
        for statement in tree.main.statements:
            converter.origin = next((variable.name for variable in s.defined(statement)), "main")
            converter.statement(statement)
        return converter.term(tree.main.result)

    return c.Program(converter.types.variants(), {}, converter.build(main, parameters))


class Converter(RecordBuilder):
    """Unless it is `catching`, what would raise one of OCaml's exceptions just fails with its message."""

    def __init__(self, variants: Variants, catching: bool = False) -> None:
        super().__init__(variants)
        self.catching, self.lambdas = catching, Names()
        self.meanings: dict[Var, Atom | Function] = {}
        self.origin = ""
        self.enclosing = "main"

    def type(self, typed: s.Node | Var) -> Type:
        return self.types.type(typed.type)

    def statement(self, statement: s.Statement) -> None:
        if isinstance(statement, s.Let):
            self.let(statement)
        else:
            self.term(statement)

    def let(self, let: s.Let) -> None:
        functions: list[tuple[Function, s.Lambda]] = []
        for binding in let.bindings:
            match binding.pattern, binding.value:
                case s.Name(_, Var() as variable), s.Lambda() as value:
                    self.meanings[variable] = function = self.signature(variable.name, value)
                    functions.append((function, value))
                case s.Name(_, Var() as variable), s.Name(_, Var() as other):
                    self.meanings[variable] = self.meanings[other]
                case s.Name(_, Var() as variable), s.Name(name) as value if PRIMITIVES[name].arity:
                    self.meanings[variable] = self.primitive_function(value, variable.name)
                case s.Name(_, Var() as variable), value:
                    self.meanings[variable] = self.term(value, variable.name)
                case pattern, value:
                    self.destructure(pattern, self.value(value))
        if functions:
            self.span = functions[0][0].span
            bodies = [self.function_body(function, *s.merge_lambdas(value)) for function, value in functions]
            self.emit(c.Define(tuple([function for function, _ in functions])), (), UNIT, bodies)

    def signature(self, name: str, value: s.Lambda) -> Function:
        parameters, body = s.merge_lambdas(value)
        return Function(name, tuple(map(self.type, parameters)), self.type(body), value.span, self.origin)

    def function_body(self, function: Function, patterns: Sequence[s.Term], body: s.Term) -> c.Block:
        outer, self.enclosing = self.enclosing, re.sub(r"_fun(_\d+)?$", "", function.name)
        block = self.scope(patterns, lambda: self.term(body))
        self.enclosing = outer
        return block

    def scope(self, patterns: Sequence[s.Term], body: Build) -> c.Block:
        """A block with a parameter for each pattern."""
        parameters = [Var(_name_of(pattern), self.type(pattern)) for pattern in patterns]

        def build() -> Atom:
            for pattern, parameter in zip(patterns, parameters, strict=True):
                self.destructure(pattern, parameter)
            return body()

        return self.build(build, parameters)

    def primitive_function(self, primitive: s.Name, name: str = "") -> Function:
        """A function that does what a primitive does, for where that is not applied to all its arguments."""
        row = PRIMITIVES[primitive.name]
        types, result = uncurry(primitive.type, row.arity)
        names = _names([Var(stem, type_) for stem, type_ in zip("abcd", types, strict=False)])
        stem = row.name if row.name.replace(".", "_").isidentifier() else row.noun or "operator"
        function = Function(
            name or stem, tuple(map(self.type, names)), self.types.type(result), primitive.span, self.origin
        )
        self.define(function, self.function_body(function, names, s.Apply(primitive, names, span=primitive.span)))
        return function

    def term(self, term: s.Term, name: str = "") -> Atom:
        """Emit the bindings that evaluate `term`. The last of them is called `name`."""
        outer, self.span = self.span, term.span
        result = self.named(name, lambda: self.operation(term))
        self.span = outer
        return result

    def operation(self, term: s.Term) -> Atom:
        type_ = self.type(term)
        match term:
            case s.Literal(value) | s.Char(value):
                return Const(value)
            case s.Name() | s.Apply():
                return self.apply(term, [])
            case s.Tuple(items):
                return self.pack([self.term(item) for item in items])
            case s.Array(items):
                return self.emit(c.MakeArray(), [self.term(item) for item in items], type_)
            case s.List(items):
                atoms = [self.term(item) for item in items]
                result = self.construct(type_, NIL)
                for atom in reversed(atoms):
                    result = self.construct(type_, CONS, atom, result)
                return result
            case s.Construct(_, argument, tag):
                fields = len(self.variants[term.type.name].constructors[tag].fields)
                return self.construct(type_, tag, *(self.parts(self.value(argument), fields) if argument else ()))
            case s.Record(labels, items, base):
                return self.record(
                    type_,
                    self.term(base) if base else None,
                    {label: self.term(item) for label, item in zip(labels, items, strict=True)},
                )
            case s.Field(record, label, written):
                subject = self.term(record)
                return self.write(subject, label, self.term(written)) if written else self.read(subject, label)
            case s.Lambda():
                # Numbered now, so that a lambda and its constructor have one number in every dump.
                function = self.signature(self.lambdas.fresh(f"{self.enclosing}_fun"), term)
                self.define(function, self.function_body(function, *s.merge_lambdas(term)))
                return self.closure(function)
            case s.Match(scrutinee, cases, handlers):
                assert scrutinee
                if handlers:
                    return self.attempt(scrutinee, cases, handlers, type_)
                return self.match(self.value(scrutinee), cases, type_)
            case s.If(condition, then, otherwise):
                otherwise = otherwise or s.Literal(None)
                return self.branch(self.term(condition), lambda: self.term(then), lambda: self.term(otherwise))
            case s.While(condition, body):
                return self.emit(c.While(), (), UNIT, [self.build(lambda: self.term(condition)), self.loop([], body)])
            case s.For(index, first, last, step, body, state, start) if state and start:
                states = state.items if isinstance(state, s.Tuple) else [state]
                arguments = [self.term(first), self.term(last), *self.parts(self.value(start), len(states))]
                turn = self.scope([index, *states], lambda: self.term(body))
                return self.emit(c.Loop(step), arguments, type_, [turn])
            case s.For(index, first, last, step, body):
                return self.emit(c.For(step), [self.term(first), self.term(last)], UNIT, [self.loop([index], body)])
            case s.Comprehension(index, size, item):
                count = self.term(size)
                return self.emit(c.Generate(), [count], type_, [self.scope([index], lambda: self.term(item))])
            case s.Block(statements, last):
                for statement in statements:
                    self.statement(statement)
                return self.term(last)
            case s.Annotated() | s.Local() | s.Wildcard() | s.Alias() | s.Either():
                raise AssertionError("not an expression of a typed tree")
            case _:
                assert_never(term)

    def loop(self, indices: Sequence[s.Term], body: s.Term) -> c.Block:
        """The block of a loop, which drops the value of its body."""
        return self.scope(indices, lambda: result if (result := self.term(body)).type == UNIT else NOTHING)

    def apply(self, function: s.Term, later: list[s.Term]) -> Atom:
        """`function` applied to `later`. All operands are evaluated before any of them is applied."""
        match function:
            case s.Apply(s.Name("assert", None), (s.Literal(False),)) if not later:
                return self.fault("Assert_failure", "the assertion fails", self.type(function))
            case s.Apply(s.Name("_raise", None), (_, s.Lambda((s.Literal(None),), message))) if not (
                later or self.catching
            ):
                return self.emit(c.Prim("failwith"), [self.term(message)], self.type(function))
            case s.Apply(head, arguments) if not later:
                return self.apply(head, list(arguments))
            case s.Name("&&", None) if len(later) == 2:
                return self.branch(self.term(later[0]), lambda: self.term(later[1]), lambda: Const(False))
            case s.Name("||", None) if len(later) == 2:
                return self.branch(self.term(later[0]), lambda: Const(True), lambda: self.term(later[1]))
            case s.Name(name, None) if len(later) >= PRIMITIVES[name].arity:
                operands, arity = [self.term(argument) for argument in later], PRIMITIVES[name].arity
                result = self.primitive(name, operands[:arity], uncurry(self.type(function), arity)[1])
                return self.applied(result, operands[arity:])
            case s.Name(_, binder):
                callee = self.meanings[binder] if binder else self.primitive_function(function)
            case _:
                callee = self.term(function)
        return self.applied(callee, [self.term(argument) for argument in later])

    def applied(self, callee: Atom | Function, operands: list[Atom]) -> Atom:
        if isinstance(callee, Function):
            arity = len(callee.parameters)
            if len(operands) < arity:
                return self.closure(callee, *operands)
            callee, operands = self.call(callee, *operands[:arity]), operands[arity:]
        return self.emit(c.Apply(), [callee, *operands], uncurry(callee.type, len(operands))[1]) if operands else callee

    def primitive(self, name: str, operands: list[Atom], result: Type) -> Atom:
        match name, operands:
            case ("|>", [argument, function]) | ("@@", [function, argument]):
                return self.applied(function, [argument])
            case "assert", [condition]:
                return self.branch(
                    condition, lambda: NOTHING, lambda: self.fault("Assert_failure", "the assertion fails", UNIT)
                )
            case "Char.code" | "Char.unsafe_chr", [code]:
                return code
            case "==", [a, b]:
                return self.same(a, b)
            case "_fatal", _ if not self.catching:
                name = "failwith"
        on_floats = PRIMITIVES[name].on_floats
        return self.emit(c.Prim(on_floats if on_floats and result == FLOAT else name), operands, result)

    def value(self, term: s.Term) -> Value:
        return [self.value(item) for item in term.items] if isinstance(term, s.Tuple) else self.term(term)

    def parts(self, value: Value, count: int) -> list[Atom]:
        if isinstance(value, list) and count > 1:
            return [whole(self, part) for part in value]
        return self.unpack(whole(self, value), count)

    def destructure(self, pattern: s.Term, value: Value) -> None:
        """Bind the variables of a pattern that must match."""
        match pattern:
            case s.Name(_, Var() as variable):
                self.meanings[variable] = whole(self, value)
            case s.Wildcard() | s.Literal(None):
                pass
            case s.Tuple(items):
                wanted = [(i, item) for i, item in enumerate(items) if not isinstance(item, s.Wildcard)]
                self.span = pattern.span
                fields = [value[i] if isinstance(value, list) else self.field(value, i, _name_of(p)) for i, p in wanted]
                for (_, item), field in zip(wanted, fields, strict=True):
                    self.destructure(item, field)
            case _:
                self.open(pattern, value)

    def open(self, pattern: s.Term, value: Value) -> None:
        """A pattern that makes tests is a match whose one case gives the variables, as a tuple."""
        variables, self.span = s.binders(pattern), pattern.span
        tree, type_ = self.decide([s.Case(pattern, None, pattern)]), tuple_of([self.type(v) for v in variables])

        def chosen(case: s.Case, atoms: dict[Var, Atom], otherwise: Build) -> Atom:
            return self.pack([atoms[variable] for variable in variables])

        name = variables[0].name if len(variables) == 1 else ""
        found = self.named(
            name, lambda: emit_match(self, self.types, tree, value, type_, chosen, lambda: self.no_case(type_))
        )
        for index, variable in enumerate(variables):
            self.meanings[variable] = self.field(found, index, variable.name) if len(variables) > 1 else found

    def match(self, value: Value, cases: Sequence[s.Case], type_: Type, unmatched: Build | None = None) -> Atom:
        """A case that several leaves of the decision tree reach becomes a local function."""
        tree, joins = self.decide(cases), dict[s.Case, Function]()
        for case, count in Counter(leaf.case for leaf in leaves(tree)).items():
            if count > 1 and not isinstance(case.body, s.Literal | s.Char | s.Name):
                parameters = _names(s.binders(case.pattern)) or (s.Wildcard(),)
                joins[case] = Function("case", tuple(map(self.type, parameters)), type_, case.span, self.origin)
                self.define(joins[case], self.function_body(joins[case], parameters, case.body))

        def chosen(case: s.Case, atoms: dict[Var, Atom], otherwise: Build) -> Atom:
            def body() -> Atom:
                if case not in joins:
                    return self.term(case.body)
                return self.call(joins[case], *([atoms[v] for v in s.binders(case.pattern)] or [NOTHING]))

            self.meanings |= atoms
            return self.branch(self.term(case.guard), body, otherwise) if case.guard else body()

        return emit_match(self, self.types, tree, value, type_, chosen, unmatched or (lambda: self.no_case(type_)))

    def attempt(self, body: s.Term, cases: Sequence[s.Case], handlers: Sequence[s.Case], type_: Type) -> Atom:
        """An exception that no handler takes is raised again."""
        value, raised = Var("", self.type(body)), Var("raised", EXN)
        blocks = [
            self.build(lambda: self.term(body)),
            self.build(lambda: self.match(value, cases, type_) if cases else value, [value]),
            self.build(
                lambda: self.match(raised, handlers, type_, lambda: self.emit(c.Prim("raise"), [raised], type_)),
                [raised],
            ),
        ]
        return self.emit(c.Try(), (), type_, blocks)

    def no_case(self, type_: Type) -> Atom:
        return self.fault("Match_failure", "no case matches this value", type_)

    def fault(self, exception: str, message: str, type_: Type) -> Atom:
        """Raise one of the exceptions that carry their place."""
        if not self.catching:
            return self.fail(message, type_)
        place = self.pack([Const(self.span.source.name), Const(self.span.line), Const(self.span.column - 1)])
        raised = self.construct(EXN, [each.name for each in BUILTIN_EXCEPTIONS].index(exception), place)
        explain = self.lambda_("message", [Var("", UNIT)], lambda: Const(message), self.origin)
        return self.emit(c.Prim("_raise"), [raised, explain], type_)

    def decide(self, cases: Sequence[s.Case]) -> Decision:
        return decide(cases, lambda type_: self.variants[type_.name], self.span)


def _names(variables: Sequence[Var]) -> tuple[s.Term, ...]:
    return tuple([s.Name(variable.name, variable, type=variable.type) for variable in variables])


def _name_of(pattern: s.Term) -> str:
    return pattern.name if isinstance(pattern, s.Name) else pattern.name.name if isinstance(pattern, s.Alias) else ""
