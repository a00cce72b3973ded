"""Type inference: Hindley-Milner with the value restriction and overloaded numbers.

Each term is checked against the type that its context expects, so an error is found where it stands and can say
who expected what. The result is the same tree with a type on every node and a binder on every name.
"""

from collections.abc import Sequence
from typing import assert_never

from attrs import evolve

from nablam.lang.core import Const, Var
from nablam.lang.diagnostics import Error
from nablam.lang.infer import errors as type_errors
from nablam.lang.infer.declarations import declare
from nablam.lang.infer.errors import Unbound
from nablam.lang.infer.scope import Scope
from nablam.lang.infer.unify import LARGEST_TYPE, Kind, Mismatch, Solver
from nablam.lang.literals import LARGEST_INT
from nablam.lang.parse import syntax as s
from nablam.lang.parse.errors import too_large_int
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import BOOL, INT, UNIT, Type, arrow, tuple_of

Bound = dict[str, Var]
_ANYWHERE = "the context needs"


class Inference:
    def __init__(self, solver: Solver, scope: Scope) -> None:
        self.solver, self.scope = solver, scope
        self.named: dict[str, Type] = {}  # The `'a` of annotations, which last for one top-level item.

    def items(self, items: Sequence[s.Item]) -> list[s.Statement]:
        """Check top-level items, and leave what they define in scope."""
        statements: list[s.Statement] = []
        for position, item in enumerate(items):
            self.named = {}
            if isinstance(item, s.TypeGroup):
                declare(item, self.scope, self.solver)
                continue
            try:
                statements.append(self.statement(item))
            except Mismatch:  # Any other reason has been explained where it arose.
                raise type_errors.too_large(item.span) from None
            except Unbound as error:
                later = [name for name in _defined(items[position:]) if name.name == error.name]
                if later and not item.span.start <= later[0].span.start < item.span.end:
                    error.advise(f"it is defined later, at {later[0].span}: move that up, or use `let rec … and`")
                raise
        self.refuse_large_types(statements)
        return statements

    def refuse_large_types(self, statements: list[s.Statement]) -> None:
        """A type can still grow after the last look that unification takes at it."""
        known: dict[int, int] = {}
        for node in s.descendants(*statements):
            if self.solver.size(node.type, known) > LARGEST_TYPE:
                raise type_errors.too_large(node.span)

    def statement(self, statement: s.Statement) -> s.Statement:
        return self.let(statement) if isinstance(statement, s.Let) else self.infer(statement)

    def expect(self, node: s.Node, found: Type, expected: Type, why: str) -> None:
        try:
            self.solver.unify(expected, found)
        except Mismatch as failure:
            raise type_errors.mismatch(self.solver, failure, node, found, expected, why) from None

    def infer(self, term: s.Term) -> s.Term:
        return self.check(term, self.solver.fresh())

    def check(self, term: s.Term, expected: Type, why: str = _ANYWHERE, bound: Bound | None = None) -> s.Term:
        """`term` with types, given the type that it must have. With `bound`, it is a pattern that adds to that."""
        span = term.span
        match term:
            case s.Literal(value):
                if type(value) is int and value > LARGEST_INT:
                    raise too_large_int(span)
                number = type(value) is int
                found = self.solver.fresh(Kind.DATA | Kind.NUMBER) if number else Const(value).type
                self.expect(term, found, expected, why)
                return s.Literal(value, span=span, type=expected)
            case s.Name():
                return self.use(term, expected, why) if bound is None else self.bind(term, expected, bound)
            case s.Tuple(items):
                types = self.split(term, "*", len(items), expected, why)
                parts = [self.check(i, t, _within(why), bound) for i, t in zip(items, types, strict=True)]
                return s.Tuple(tuple(parts), span=span, type=expected)
            case s.List(items) | s.Array(items):
                (item_type,) = self.split(term, "list" if isinstance(term, s.List) else "array", 1, expected, why)
                parts = [self.check(item, item_type, "each item must be", bound) for item in items]
                return type(term)(tuple(parts), span=span, type=expected)
            case s.Construct():
                return self.construct(term, expected, why, bound)
            case s.Annotated(inner, annotation):
                annotated = self.scope.resolve(annotation, self.named_variable, span)
                self.expect(term, annotated, expected, why)
                return self.check(inner, annotated, "the annotation asks for", bound)
            case s.Apply():
                return self.apply(term, expected, why)
            case s.Lambda():
                return self.function(term, expected, why)
            case s.Match(None, cases):
                name = s.Name("argument", span=span)
                parameter, result = self.split(term, "->", 2, expected, why)
                typed = self.bind(name, parameter, {})
                body = s.Match(typed, self.cases(cases, parameter, result, _ANYWHERE), span=span, type=result)
                return s.Lambda((typed,), body, span=span, type=expected)
            case s.Match(scrutinee, cases):
                assert scrutinee
                scrutinee = self.infer(scrutinee)
                return s.Match(scrutinee, self.cases(cases, scrutinee.type, expected, why), span=span, type=expected)
            case s.If(condition, then, otherwise):
                condition = self.check(condition, BOOL, "a condition must be")
                if otherwise is None:
                    then = self.check(then, UNIT, "an `if` without `else` gives")
                    self.expect(term, UNIT, expected, why)
                else:
                    later = "the branch before gives" if self.solver.head(expected).is_variable else why
                    then = self.check(then, expected, why)
                    otherwise = self.check(otherwise, expected, later)
                return s.If(condition, then, otherwise, span=span, type=expected)
            case s.While(condition, body):
                self.expect(term, UNIT, expected, why)
                return s.While(self.check(condition, BOOL, "a condition must be"), self.infer(body), span=span)
            case s.For():
                return self.loop(term, expected, why)
            case s.Comprehension(index, size, item):
                (item_type,) = self.split(term, "array", 1, expected, why)
                size = self.check(size, INT, "a size must be")
                with self.scope.nested():
                    (index,) = self.patterns([index], [INT])
                    item = self.check(item, item_type, "each item must be")
                return s.Comprehension(index, size, item, span=span, type=expected)
            case s.Block():
                statements, last = s.flatten_block(term)
                with self.scope.nested():
                    statements = [self.statement(statement) for statement in statements]
                    return s.Block(tuple(statements), self.check(last, expected, why), span=span, type=expected)
            case s.Wildcard():
                return s.Wildcard(span=span, type=expected)
            case s.Alias(pattern, name):
                assert bound is not None
                pattern = self.check(pattern, expected, why, bound)
                return s.Alias(pattern, self.bind(name, expected, bound), span=span, type=expected)
            case s.Either():
                assert bound is not None
                return self.either(term, expected, why, bound)
            case _:
                assert_never(term)

    def loop(self, term: s.For, expected: Type, why: str) -> s.For:
        first, last = (self.check(end, INT, "the bound of a loop must be") for end in (term.first, term.last))
        if not (start := term.start and self.check(term.start, expected, why)):
            self.expect(term, UNIT, expected, why)
        with self.scope.nested():
            index, *states = self.patterns(term.patterns, [INT, expected] if start else [INT])
            body = self.check(term.body, expected, "the loop carries") if start else self.infer(term.body)
        return s.For(
            index, first, last, term.step, body, next(iter(states), None), start, span=term.span, type=expected
        )

    def split(self, term: s.Term, name: str, count: int, expected: Type, why: str) -> tuple[Type, ...]:
        """The arguments of `expected`, which `term` shows to be an instance of the type `name`."""
        known = self.solver.head(expected)
        if known.name == name and len(known.arguments) == count:
            return known.arguments
        arguments = tuple([self.solver.fresh() for _ in range(count)])
        self.expect(term, Type(name, arguments), expected, why)
        return arguments

    def named_variable(self, name: str) -> Type:
        if name not in self.named:
            self.named[name] = self.solver.fresh(level=min(1, self.solver.level))
        return self.named[name]

    def use(self, term: s.Name, expected: Type, why: str) -> s.Name:
        if scheme := self.scope.find(term.name):
            found, instance = self.solver.instantiate(scheme.variable.type, scheme.quantified)
        elif term.name in PRIMITIVES:
            found, instance = self.solver.instantiate_primitive(PRIMITIVES[term.name].type), ()
        else:
            raise Unbound(f"`{term.name}` is not defined", term.name, term.span, self.scope.names())
        self.expect(term, found, expected, why)
        return s.Name(term.name, scheme.variable if scheme else None, instance, span=term.span, type=found)

    def construct(self, term: s.Construct, expected: Type, why: str, bound: Bound | None) -> s.Construct:
        """As in OCaml, a type that is already known picks among constructors of one name."""
        variants, known = self.solver.variants, self.solver.head(expected).name
        if term.name not in self.scope.constructors:
            known_names = {*self.scope.constructors, *{"true", "false", *self.scope.names()} & {term.name.lower()}}
            raise Unbound(f"there is no constructor `{term.name}`", term.name, term.span, known_names)
        name, tag = self.scope.constructors[term.name]
        if known != name and known in variants:
            tags = [tag for tag, c in enumerate(variants[known].constructors) if c.name == term.name]
            name, tag = (known, tags[0]) if tags else (name, tag)
        type_ = Type(name, self.split(term, name, len(variants[name].parameters), expected, why))
        fields = variants[name].fields(type_, tag)
        argument = None if not fields and isinstance(term.argument, s.Wildcard) else term.argument
        if bool(fields) != bool(argument):
            needs = type_errors.describe(self.solver.readable(tuple_of(fields))[0]) if fields else "no argument"
            raise Error("type", f"the constructor `{term.name}` takes {needs}", term.span)
        argument = argument and self.check(argument, tuple_of(fields), f"`{term.name}` takes", bound)
        return s.Construct(term.name, argument, tag, span=term.span, type=expected)

    def apply(self, term: s.Apply, expected: Type, why: str) -> s.Term:
        function = self.infer(term.function)
        subject, remaining = type_errors.subject(function), function.type
        arguments: list[s.Term] = []
        previous = None
        try:
            for argument in term.arguments:
                known = self.solver.head(remaining)
                if known.name != "->" and not (known.is_variable and not self.solver.kinds[known.name]):
                    raise type_errors.not_a_function(self.solver, term, function, len(arguments), known)
                parameter, remaining = self.split(function, "->", 2, remaining, why)
                alike = parameter.is_variable and parameter == previous and type_errors.is_infix(term)
                arguments.append(
                    self.check(argument, parameter, f"the left side of {subject} is" if alike else f"{subject} takes")
                )
                previous = parameter
            match function, arguments:
                case s.Name("assert"), [s.Literal(False)]:
                    pass  # As in OCaml, `assert false` stands for a value of any type.
                case _:
                    self.expect(term, remaining, expected, why)
        except Error as error:
            error.hint = type_errors.slip_in_call(self.solver, error, term, function, arguments) or error.hint
            raise
        return s.Apply(function, tuple(arguments), span=term.span, type=expected)

    def function(self, term: s.Lambda, expected: Type, why: str) -> s.Lambda:
        types, result = [self.solver.fresh() for _ in term.parameters], self.solver.fresh()
        self.expect(term, arrow(types, result), expected, why)
        with self.scope.nested():
            parameters = self.patterns(term.parameters, types)
            whose = f"the function that {why}" if why.endswith("` takes") else "the function"
            body = self.check(term.body, result, f"{whose} must return")
        return s.Lambda(tuple(parameters), body, span=term.span, type=expected)

    def cases(self, cases: Sequence[s.Case], scrutinee: Type, expected: Type, why: str) -> tuple[s.Case, ...]:
        later = "the case before gives" if self.solver.head(expected).is_variable else why
        typed: list[s.Case] = []
        for case in cases:
            with self.scope.nested():
                (pattern,) = self.patterns([case.pattern], [scrutinee])
                guard = case.guard and self.check(case.guard, BOOL, "a guard must be")
                body = self.check(case.body, expected, later if typed else why)
            typed.append(s.Case(pattern, guard, body, span=case.span))
        return tuple(typed)

    def patterns(self, patterns: Sequence[s.Term], types: Sequence[Type]) -> list[s.Term]:
        """Check patterns and bring their variables into scope."""
        bound: Bound = {}
        typed = [self.check(p, t, "the value to match is", bound) for p, t in zip(patterns, types, strict=True)]
        for variable in bound.values():
            self.scope.bind(variable)
        return typed

    def bind(self, name: s.Name, type_: Type, bound: Bound) -> s.Name:
        if name.name in bound:
            raise Error("type", f"`{name.name}` is bound twice here", name.span)
        bound[name.name] = Var(name.name, type_)
        return s.Name(name.name, bound[name.name], span=name.span, type=type_)

    def either(self, term: s.Either, expected: Type, why: str, bound: Bound) -> s.Either:
        """Both sides of `p | q` bind the same variables."""
        other = dict(bound)
        left, right = self.check(term.left, expected, why, bound), self.check(term.right, expected, why, other)
        for name in sorted(bound.keys() ^ other.keys()):
            raise Error("type", f"`{name}` must be bound on both sides of `|`", term.span)

        def share(node: s.Node) -> s.Node:
            if isinstance(node, s.Name):
                self.expect(node, node.type, bound[node.name].type, f"left of `|`, `{node.name}` is")
                return evolve(node, binder=bound[node.name])
            return s.map_children(node, share)

        return s.map_children(s.Either(left, right, span=term.span, type=expected), share, left=left)

    def let(self, let: s.Let) -> s.Let:
        solver = self.solver
        bound: Bound = {}
        solver.level += 1
        try:
            patterns = [self.check(binding.pattern, solver.fresh(), bound=bound) for binding in let.bindings]
            with self.scope.nested():
                for variable in bound.values() if let.recursive else ():
                    self.scope.bind(variable)
                bindings = [self.binding(b, p, let.recursive) for b, p in zip(let.bindings, patterns, strict=True)]
        except Unbound as error:
            if error.name in bound and any(isinstance(b.value, s.Lambda | s.Match) for b in let.bindings):
                error.advise(f"a function that calls itself is defined with `let rec {error.name}`")
            raise
        finally:
            solver.level -= 1
        general = all(is_value(binding.value) and _is_plain(binding.pattern) for binding in bindings)
        for binding in bindings:
            if not general:
                solver.keep(binding.pattern.type)
        for variable in bound.values():
            if solver.head(variable.type).name != "->":
                solver.keep(variable.type, only=Kind.NUMBER)
        quantified = solver.generalisable(variable.type for variable in bound.values())
        for variable in bound.values():
            self.scope.bind(variable, quantified)
        return s.Let(tuple(bindings), let.recursive, quantified, span=let.span)

    def binding(self, binding: s.Binding, pattern: s.Term, recursive: bool) -> s.Binding:
        annotated = isinstance(binding.pattern, s.Annotated)
        value = self.check(binding.value, pattern.type, "the annotation asks for" if annotated else "the pattern needs")
        if recursive and not (isinstance(pattern, s.Name) and isinstance(value, s.Lambda)):
            raise Error("type", "`let rec` defines only functions", binding.span)
        return s.Binding(pattern, value, span=binding.span)


def _defined(items: Sequence[s.Item]) -> list[s.Name]:
    patterns = [binding.pattern for let in items if isinstance(let, s.Let) for binding in let.bindings]
    return [pattern for pattern in patterns if isinstance(pattern, s.Name)]


def _within(why: str) -> str:
    return why if why.endswith("here") or why == _ANYWHERE else f"{why} here"


def is_value(term: s.Term) -> bool:
    """Whether evaluating `term` has no effect and makes nothing mutable, so that it may be done any number of times."""
    match term:
        case s.Literal() | s.Lambda() | s.Array(()):
            return True
        case s.Name(name, binder):
            return binder is not None or PRIMITIVES[name].arity > 0
        case s.Tuple(items) | s.List(items):
            return all([is_value(item) for item in items])  # noqa: C419 - a generator would recurse on the C stack
        case s.Construct(_, argument):
            return argument is None or is_value(argument)
    return False


def _is_plain(pattern: s.Term) -> bool:
    """Whether a pattern only takes tuples apart."""
    return all(isinstance(node, s.Name | s.Wildcard | s.Tuple) for node in s.descendants(pattern))
