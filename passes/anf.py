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
from nablam.lang import syntax as s
from nablam.lang.core import NOTHING, Atom, Const, Function, Var
from nablam.lang.names import Names
from nablam.lang.patterns import ROOT, Decision, Equals, Failure, Leaf, Length, Place, Switch, Tag, Test, decide, leaves
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.rewrite import Build, Builder
from nablam.lang.types import BOOL, CONS, FLOAT, INT, NIL, UNIT, Type, Variants, tuple_of, uncurry

# A tuple that is only taken apart is never built: until it is needed whole, it is the list of its parts.
Value = Atom | list["Value"]


def to_anf(tree: s.Tree, inputs: Sequence[Var] = ()) -> c.Program:
    """`inputs` are variables that the tree uses and does not bind."""
    converter = Converter(tree.variants)
    converter.meanings |= {variable: variable for variable in inputs}

    def main() -> Atom:
        for let in tree.library:
            converter.let(let)
        for statement in tree.main.statements:
            converter.origin = _origin(statement)
            converter.statement(statement)
        return converter.term(tree.main.result)

    return c.Program(tree.variants, {}, converter.build(main, inputs))


def _origin(statement: s.Statement) -> str:
    names = s.binders(statement.bindings[0].pattern) if isinstance(statement, s.Let) else []
    return names[0].name if names else "main"


class Converter(Builder):
    def __init__(self, variants: Variants) -> None:
        super().__init__()
        self.variants, self.lambdas = variants, Names()
        self.meanings: dict[Var, Atom | Function] = {}
        self.origin = ""
        self.enclosing = "main"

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
            bodies = [self.function_body(function, value) for function, value in functions]
            self.emit(c.Define(tuple([function for function, _ in functions])), (), UNIT, bodies)

    def signature(self, name: str, value: s.Lambda) -> Function:
        parameters, body = s.merge_lambdas(value)
        return Function(name, tuple([parameter.type for parameter in parameters]), body.type, value.span, self.origin)

    def function_body(self, function: Function, value: s.Lambda) -> c.Block:
        patterns, body = s.merge_lambdas(value)
        parameters = [Var(_name_of(pattern), pattern.type) for pattern in patterns]

        def build() -> Atom:
            for pattern, parameter in zip(patterns, parameters, strict=True):
                self.destructure(pattern, parameter)
            return self.term(body)

        outer, self.enclosing = self.enclosing, re.sub(r"_fun(_\d+)?$", "", function.name)
        block = self.build(build, parameters)
        self.enclosing = outer
        return block

    def primitive_function(self, primitive: s.Name, name: str = "") -> Function:
        """A function that does what a primitive does, for where that is not applied to all its arguments."""
        row = PRIMITIVES[primitive.name]
        types, result = uncurry(primitive.type, row.arity)
        variables = [Var(stem, type_) for stem, type_ in zip("abcd", types, strict=False)]
        names = tuple([s.Name(v.name, v, span=primitive.span, type=v.type) for v in variables])
        value = s.Lambda(names, s.Apply(primitive, names, span=primitive.span, type=result), span=primitive.span)
        stem = row.name if row.name.replace(".", "_").isidentifier() else row.noun or "operator"
        function = Function(name or stem, tuple(types), result, primitive.span, self.origin)
        self.define(function, self.function_body(function, value))
        return function

    def term(self, term: s.Term, name: str = "") -> Atom:
        """Emit the bindings that evaluate `term`. The last of them is called `name`."""
        outer, self.span = self.span, term.span
        result = self.named(name, lambda: self.operation(term))
        self.span = outer
        return result

    def operation(self, term: s.Term) -> Atom:
        match term:
            case s.Literal(value):
                return Const(value)
            case s.Name() | s.Apply():
                return self.apply(term, [])
            case s.Tuple(items):
                return self.pack([self.term(item) for item in items])
            case s.Array(items):
                return self.emit(c.MakeArray(), [self.term(item) for item in items], term.type)
            case s.List(items):
                atoms = [self.term(item) for item in items]
                result = self.construct(term.type, NIL)
                for atom in reversed(atoms):
                    result = self.construct(term.type, CONS, atom, result)
                return result
            case s.Construct(_, argument, tag):
                count = len(self.variants[term.type.name].constructors[tag].fields)
                return self.construct(term.type, tag, *(self.parts(self.value(argument), count) if argument else ()))
            case s.Lambda():
                # Numbered now, so that a lambda and its constructor have one number in every dump.
                function = self.signature(self.lambdas.fresh(f"{self.enclosing}_fun"), term)
                self.define(function, self.function_body(function, term))
                return self.closure(function)
            case s.Match(scrutinee, cases):
                assert scrutinee
                return _Matcher(self, term, cases).run(self.value(scrutinee))
            case s.If(condition, then, otherwise):
                otherwise = otherwise or s.Literal(None)
                return self.branch(self.term(condition), lambda: self.term(then), lambda: self.term(otherwise))
            case s.While(condition, body):
                return self.emit(c.While(), (), UNIT, [self.build(lambda: self.term(condition)), self.loop(None, body)])
            case s.For(index, first, last, step, body):
                return self.emit(c.For(step), [self.term(first), self.term(last)], UNIT, [self.loop(index, body)])
            case s.Comprehension(index, size, item):
                return self.emit(c.Generate(), [self.term(size)], term.type, [self.loop(index, item, keep=True)])
            case s.Block(statements, last):
                for statement in statements:
                    self.statement(statement)
                return self.term(last)
            case s.Annotated() | s.Wildcard() | s.Alias() | s.Either():
                raise AssertionError("not an expression of a typed tree")
            case _:
                assert_never(term)

    def loop(self, index: s.Term | None, body: s.Term, keep: bool = False) -> c.Block:
        parameters = [Var(_name_of(index), INT)] if index else []

        def build() -> Atom:
            if index:
                self.destructure(index, parameters[0])
            result = self.term(body)
            return result if keep or result.type == UNIT else NOTHING

        return self.build(build, parameters)

    def apply(self, function: s.Term, later: list[s.Term]) -> Atom:
        """`function` applied to `later`. All operands are evaluated before any of them is applied."""
        match function:
            case s.Apply(s.Name("assert", None), (s.Literal(False),)) if not later:
                return self.fail("the assertion fails", function.type)
            case s.Apply(head, arguments) if not later:
                return self.apply(head, list(arguments))
            case s.Name("&&", None) if len(later) == 2:
                return self.branch(self.term(later[0]), lambda: self.term(later[1]), lambda: Const(False))
            case s.Name("||", None) if len(later) == 2:
                return self.branch(self.term(later[0]), lambda: Const(True), lambda: self.term(later[1]))
            case s.Name(name, None) if len(later) >= PRIMITIVES[name].arity:
                operands, arity = [self.term(argument) for argument in later], PRIMITIVES[name].arity
                result = self.primitive(name, operands[:arity], uncurry(function.type, arity)[1])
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
                return self.branch(condition, lambda: NOTHING, lambda: self.fail("the assertion fails", UNIT))
        on_floats = PRIMITIVES[name].on_floats
        return self.emit(c.Prim(on_floats if on_floats and result == FLOAT else name), operands, result)

    def value(self, term: s.Term) -> Value:
        return [self.value(item) for item in term.items] if isinstance(term, s.Tuple) else self.term(term)

    def whole(self, value: Value) -> Atom:
        return self.pack([self.whole(part) for part in value]) if isinstance(value, list) else value

    def parts(self, value: Value, count: int) -> list[Atom]:
        if isinstance(value, list) and count > 1:
            return [self.whole(part) for part in value]
        return self.unpack(self.whole(value), count)

    def destructure(self, pattern: s.Term, value: Value) -> None:
        """Bind the variables of a pattern that must match."""
        match pattern:
            case s.Name(_, Var() as variable):
                self.meanings[variable] = self.whole(value)
            case s.Wildcard() | s.Literal(None):
                pass
            case s.Tuple(items):
                wanted = [(i, item) for i, item in enumerate(items) if not isinstance(item, s.Wildcard)]
                self.span = pattern.span
                fields = [value[i] if isinstance(value, list) else self.field(value, i, _name_of(p)) for i, p in wanted]
                for (_, item), field in zip(wanted, fields, strict=True):
                    self.destructure(item, field)
            case _:
                # A match whose one case gives the variables, as a tuple.
                variables = s.binders(pattern)
                names = tuple([s.Name(v.name, v, type=v.type) for v in variables])
                type_ = tuple_of([variable.type for variable in variables])
                body = s.Tuple(names, span=pattern.span, type=type_)
                self.span = pattern.span
                matcher = _Matcher(self, body, [s.Case(pattern, None, body)])
                found = self.named(variables[0].name if len(variables) == 1 else "", lambda: matcher.run(value))
                for index, variable in enumerate(variables):
                    self.meanings[variable] = self.field(found, index, variable.name) if len(variables) > 1 else found


def _name_of(pattern: s.Term) -> str:
    return pattern.name if isinstance(pattern, s.Name) else pattern.name.name if isinstance(pattern, s.Alias) else ""


class _Matcher:
    """The code of a decision tree. A case that several leaves reach becomes a local function."""

    def __init__(self, converter: Converter, term: s.Term, cases: Sequence[s.Case]) -> None:
        self.code, self.cases, self.type = converter, cases, term.type
        self.decision = decide(cases, lambda type_: converter.variants[type_.name], term.span)
        self.names = {place: variable.name for leaf in leaves(self.decision) for variable, place in leaf.bindings}
        self.joins: dict[int, Function] = {}

    def run(self, scrutinee: Value) -> Atom:
        for number, count in Counter(leaf.case for leaf in leaves(self.decision)).items():
            case = self.cases[number]
            if count > 1 and not isinstance(case.body, s.Literal | s.Name):
                names: list[s.Term] = [s.Name(v.name, v, type=v.type) for v in s.binders(case.pattern)]
                names = names or [s.Wildcard()]
                types = tuple([name.type for name in names])
                join = self.joins[number] = Function("case", types, self.type, case.span, self.code.origin)
                body = s.Lambda(tuple(names), s.Block((), case.body))
                self.code.define(join, self.code.function_body(join, body))
        return self.decide(self.decision, {ROOT: scrutinee})

    def at(self, place: Place, known: dict[Place, Value]) -> Value:
        if place not in known:
            assert place.parent
            parent = self.at(place.parent, known)
            if isinstance(parent, list):
                known[place] = parent[place.index]
            elif isinstance(place.known, Length):
                known[place] = self.code.prim(".()", parent, Const(place.index))
            else:
                known[place] = self.code.field(parent, place.index, self.names.get(place, ""))
        return known[place]

    def decide(self, decision: Decision, known: dict[Place, Value]) -> Atom:
        code = self.code
        match decision:
            case Failure():
                return code.fail("no case matches this value", self.type)
            case Leaf(number, bindings, otherwise):
                atoms = {variable: code.whole(self.at(place, known)) for variable, place in bindings}
                case = self.cases[number]
                code.meanings |= atoms

                def body() -> Atom:
                    if number not in self.joins:
                        return code.term(case.body)
                    return code.call(self.joins[number], *([atoms[v] for v in s.binders(case.pattern)] or [NOTHING]))

                if case.guard and otherwise:
                    return code.branch(code.term(case.guard), body, self.later(otherwise, known))
                return body()
            case Switch(place, _, branches, default):
                scrutinee = code.whole(self.at(place, known))
                if isinstance(next(iter(branches)), Tag):
                    return self.match(decision, scrutinee, known)
                if scrutinee.type.name == "array":
                    scrutinee = code.prim("Array.length", scrutinee)
                return self.compare(scrutinee, list(branches.items())[::-1], default, known)
            case _:
                assert_never(decision)

    def later(self, decision: Decision, known: dict[Place, Value]) -> Build:
        return lambda: self.decide(decision, dict(known))

    def match(self, switch: Switch, scrutinee: Atom, known: dict[Place, Value]) -> Atom:
        tags: list[int | None] = []
        blocks = []
        for test, branch in switch.branches.items():
            assert isinstance(test, Tag)
            types = self.code.variants[switch.type.name].fields(switch.type, test.tag)
            argument = Place(switch.place, test)
            places = [argument] if len(types) == 1 else [Place(argument, None, i) for i in range(len(types))]
            fields = [Var(self.names.get(place, ""), type_) for place, type_ in zip(places, types, strict=True)]
            value: Value = fields[0] if len(fields) == 1 else [*fields]
            tags.append(test.tag)
            blocks.append(self.code.build(self.later(branch, known | {argument: value}), fields))
        if switch.default:
            tags.append(None)
            blocks.append(self.code.build(self.later(switch.default, known)))
        return self.code.emit(c.Match(tuple(tags)), [scrutinee], self.type, blocks)

    def compare(
        self, scrutinee: Atom, untried: list[tuple[Test, Decision]], default: Decision | None, known: dict[Place, Value]
    ) -> Atom:
        """A chain of `if`, for literals and for lengths. The next one to try is the last of `untried`."""
        if not untried and default:
            return self.decide(default, dict(known))
        test, branch = untried.pop()
        if not untried and not default:
            return self.decide(branch, dict(known))
        assert isinstance(test, Equals | Length)
        literal = Const(test.value if isinstance(test, Equals) else test.length)
        equal = scrutinee if literal.type == BOOL and literal.value else self.code.prim("=", scrutinee, literal)
        return self.code.branch(
            equal, self.later(branch, known), lambda: self.compare(scrutinee, untried, default, known)
        )
