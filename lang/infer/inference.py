"""Type inference: Hindley-Milner with the value restriction and overloaded numbers.

Each term is checked against the type that its context expects, so an error is found where it stands and can say
who expected what. The result is the same tree with a type on every node and a binder on every name.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import assert_never

from attrs import evolve

from nablam.lang.core import Const, Var
from nablam.lang.diagnostics import Error
from nablam.lang.infer import errors as type_errors
from nablam.lang.infer.answers import answer_of, open_parts
from nablam.lang.infer.declarations import declare, declare_exceptions
from nablam.lang.infer.errors import Unbound
from nablam.lang.infer.formats import expand
from nablam.lang.infer.records import check_field, check_record
from nablam.lang.infer.scope import Module, Scheme, Scope
from nablam.lang.infer.shapes import is_plain, is_value, tests_a_constant, values_first
from nablam.lang.infer.unify import LARGEST_TYPE, Kind, Mismatch, Solver
from nablam.lang.literals import LARGEST_INT
from nablam.lang.parse import syntax as s
from nablam.lang.parse.errors import too_large_int
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import BOOL, CHAR, EXN, INT, UNIT, Type, arrow, tuple_of

Bound = dict[str, Var]
_ANYWHERE = "the context needs"


class Inference:
    def __init__(self, solver: Solver, scope: Scope) -> None:
        self.solver, self.scope = solver, scope
        self.named: dict[str, Type] = {}  # The `'a` of annotations, which last for one top-level item.
        self.path = ""  # The modules around this place, each with its dot.
        self.owner = ""  # The same while the names of one of their definitions are bound.
        self.answer: Type | None = None  # That of the `reset` around this place, if it can be seen.
        self.delimited: Type | None = None  # The same for the function that is about to be checked.
        self.open_answers: list[Type] = []  # Those of the shifts so far that no definition is general in.

    def items(self, items: Sequence[s.Item]) -> list[s.Statement]:
        """Check top-level items, and leave what they define in scope."""
        return [statement for group in self.grouped(items) for statement in group]

    def grouped(self, items: Sequence[s.Item]) -> list[list[s.Statement]]:
        """The same, with the statements of each item apart."""
        groups = self.structure(items)
        self.refuse_large_types([statement for group in groups for statement in group])
        return groups

    def structure(self, items: Sequence[s.Item]) -> list[list[s.Statement]]:
        groups, named = [], self.named
        for position, item in enumerate(items):
            self.named = {}
            try:
                groups.append(self.item(item))
            except Mismatch:  # Any other reason has been explained where it arose.
                groups.append(self.failed(item, type_errors.too_large(item.span)))
            except Error as error:
                if isinstance(error, Unbound):
                    later = [name for name in s.written_names(*items[position:]) if name.name == error.name]
                    if later and not item.span.start <= later[0].span.start < item.span.end:
                        error.advise(f"it is defined later, at {later[0].span}: move that up, or use `let rec … and`")
                groups.append(self.failed(item, error))
        self.named = named
        return groups

    def failed(self, item: s.Item, error: Error) -> list[s.Statement]:
        """What stands in for an item that has an error. Here the first one ends it all."""
        raise error from None

    def item(self, item: s.Item) -> list[s.Statement]:
        """A module leaves only its definitions, whose variables have its name before their own."""
        match item:
            case s.TypeGroup():
                declare(item, self.scope, self.solver, self.path)
            case s.Exceptions():
                declare_exceptions(item, self.scope, self.solver)
            case s.Open(path, exported):
                self.scope.open(self.scope.find_module(path, item.span), exported)
            case s.Module(name, str(path)):
                self.scope.define("modules", name, self.scope.find_module(path, item.span))
            case s.Module(name, tuple(items)):
                module, outer, self.path = Module(), self.path, f"{self.path}{name}."
                try:
                    with self.scope.nested(module):
                        groups = self.structure(items)
                finally:
                    self.path = outer
                self.scope.define("modules", name, module)
                return [statement for group in groups for statement in group]
            case s.Let():
                return [self.let(part, self.path) for part in values_first(item)]
            case _:
                assert not isinstance(item, s.Module)
                return [self.infer(item)]
        return []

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
            case s.Literal(str(text)) if bound is None and self.is_format(expected):
                return self.check(expand(text, span), expected, why)
            case s.Char():
                self.expect(term, CHAR, expected, why)
                return evolve(term, type=expected)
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
            case s.Construct(name, argument) if bound is None and self.is_dotted_value(name) and self.scope.find(name):
                named = s.Name(name, span=span)
                return self.check(s.Apply(named, (argument,), span=span) if argument else named, expected, why)
            case s.Construct():
                return self.construct(term, expected, why, bound)
            case s.Record():
                return check_record(self, term, expected, why, bound)
            case s.Field():
                return check_field(self, term, expected, why)
            case s.Annotated(inner, annotation):
                annotated = self.scope.resolve(annotation, self.named_variable, span)
                self.expect(term, annotated, expected, why)
                return self.check(inner, annotated, "the annotation asks for", bound)
            case s.Apply():
                return self.apply(term, expected, why)
            case s.Lambda():
                return self.function(term, expected, why)
            case s.Match(None, cases):
                parameter, result = self.split(term, "->", 2, expected, why)
                with self.inside_function():
                    cases = self.cases(cases, parameter, result, _ANYWHERE)
                typed = self.bind(s.Name(_called(self.solver.head(parameter)), span=span), parameter, {})
                return s.Lambda((typed,), s.Match(typed, cases, span=span, type=result), span=span, type=expected)
            case s.Match():
                return self.match(term, expected, why)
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
                    statements = [self.statement(part) for statement in statements for part in values_first(statement)]
                    return s.Block(tuple(statements), self.check(last, expected, why), span=span, type=expected)
            case s.Local(declaration, body):
                with self.scope.nested():
                    statements, body = self.item(declaration), self.check(body, expected, why)
                return s.Block(tuple(statements), body, span=span, type=expected) if statements else body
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

    def is_dotted_value(self, name: str) -> bool:
        """`let Physics.G = 9.81` defines a value, unless there is such a constructor or module."""
        return (
            "." in name and name.partition(".")[0] not in self.scope.modules and not self.scope.find_constructor(name)
        )

    def as_definition(self, binding: s.Binding) -> s.Binding:
        match binding.pattern:
            case s.Construct(name, argument) if self.is_dotted_value(name):
                value = s.Lambda((argument,), binding.value, span=binding.span) if argument else binding.value
                return evolve(binding, pattern=s.Name(name, span=binding.pattern.span), value=value)
        return binding

    def is_format(self, type_: Type) -> bool:
        name = self.solver.head(type_).name
        return name.startswith("format") and self.scope.outer_constructor("Format") == (name, 0)

    def named_variable(self, name: str) -> Type:
        if name == "_":
            return self.solver.fresh()
        if name not in self.named:
            self.named[name] = self.solver.fresh(level=min(1, self.solver.level))
        return self.named[name]

    def use(self, term: s.Name, expected: Type, why: str) -> s.Name:
        meaning = self.scope.meaning(term.name)
        if isinstance(meaning, Scheme):
            found, instance = self.solver.instantiate(meaning.variable.type, meaning.quantified)
            typed = s.Name(term.name, meaning.variable, instance, span=term.span, type=found)
            self.open_answers += [Type("*", instance[-meaning.hidden :])] if meaning.hidden else []
        elif meaning in PRIMITIVES:
            typed = s.Name(meaning, span=term.span, type=self.solver.instantiate_primitive(PRIMITIVES[meaning].type))
        else:
            raise Unbound(f"`{term.name}` is not defined", term.name, term.span, self.scope.names())
        self.expect(term, typed.type, expected, why)
        if meaning == "shift" and (own := answer_of(typed)):
            self.open_answers.append(own)
            try:
                self.solver.unify(own, self.answer or own)
            except Mismatch:
                raise type_errors.answers_differ(self.solver, own, self.answer or own, term.span) from None
        return typed

    @contextmanager
    def inside_function(self) -> Iterator[None]:
        """Only directly inside the function of a `reset` or `shift` is the answer type known."""
        outer, self.answer, self.delimited = self.answer, self.delimited, None
        with self.scope.nested():
            yield
        self.answer = outer

    def construct(self, term: s.Construct, expected: Type, why: str, bound: Bound | None) -> s.Construct:
        """As in OCaml, a type that is already known picks among constructors of one name."""
        variants, known = self.solver.variants, self.solver.head(expected).name
        found, own = self.scope.find_constructor(term.name), term.name.rpartition(".")[2]
        if known in variants and (not found or found[0] != known) and not variants[known].is_record:
            found = next(((known, tag) for tag, c in enumerate(variants[known].constructors) if c.name == own), found)
        if not found:
            known_names = {*self.scope.constructors, *{"true", "false", *self.scope.names()} & {term.name.lower()}}
            raise Unbound(f"there is no constructor `{term.name}`", term.name, term.span, known_names)
        name, tag = found
        type_ = Type(name, self.split(term, name, len(variants[name].parameters), expected, why))
        fields = variants[name].fields(type_, tag)
        argument = None if not fields and isinstance(term.argument, s.Wildcard) else term.argument
        if bool(fields) != bool(argument):
            needs = type_errors.describe(self.solver.readable(tuple_of(fields))[0]) if fields else "no argument"
            raise Error("type", f"the constructor `{term.name}` takes {needs}", term.span)
        argument = argument and self.check(argument, tuple_of(fields), f"`{term.name}` takes", bound)
        return s.Construct(variants[name].constructors[tag].name, argument, tag, span=term.span, type=expected)

    def match(self, term: s.Match, expected: Type, why: str) -> s.Match:
        assert term.scrutinee
        scrutinee = self.infer(term.scrutinee) if term.cases else self.check(term.scrutinee, expected, why)
        cases = self.cases(term.cases, scrutinee.type, expected, why)
        handlers = self.cases(term.handlers, EXN, expected, "the case before gives" if cases else "the `try` gives")
        return s.Match(scrutinee, cases, handlers, span=term.span, type=expected)

    def callee(self, term: s.Apply) -> s.Term:
        """A comparison with `[]`, `None` or the like looks at no part, so it takes more than data."""
        function = self.infer(term.function)
        if isinstance(function, s.Name) and tests_a_constant(function, term.arguments):
            operand = self.solver.fresh()
            return evolve(function, type=arrow([operand, operand], BOOL))
        return function

    def apply(self, term: s.Apply, expected: Type, why: str) -> s.Term:
        function = self.callee(term)
        subject, remaining = type_errors.subject(function), function.type
        arguments: list[s.Term] = []
        previous = None
        try:
            for argument in term.arguments:
                known = self.solver.head(remaining)
                if known.name != "->" and not (known.is_variable and Kind.DATA not in self.solver.kinds[known.name]):
                    raise type_errors.not_a_function(self.solver, term, function, len(arguments), known)
                parameter, remaining = self.split(function, "->", 2, remaining, why)
                self.delimited = answer_of(function) if isinstance(argument, s.Lambda) else None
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
        with self.inside_function():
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
        self.define(bound)
        return typed

    def define(self, bound: Bound, quantified: tuple[str, ...] = (), hidden: int = 0) -> None:
        for name, variable in bound.items():
            self.scope.define("values", name, Scheme(variable, quantified, hidden=hidden))

    def bind(self, name: s.Name, type_: Type, bound: Bound) -> s.Name:
        if name.name in bound:
            raise Error("type", f"`{name.name}` is bound twice here", name.span)
        bound[name.name] = Var(self.owner + name.name, type_)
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

    def let(self, let: s.Let, path: str = "") -> s.Let:
        solver, let = self.solver, evolve(let, bindings=tuple(map(self.as_definition, let.bindings)))
        bound: Bound = {}
        earlier = len(self.open_answers)
        solver.level += 1
        try:
            self.owner = path
            patterns = [self.check(binding.pattern, solver.fresh(), bound=bound) for binding in let.bindings]
            self.owner = ""
            with self.scope.nested():
                self.define(bound if let.recursive else {})
                bindings = [self.binding(b, p, let.recursive) for b, p in zip(let.bindings, patterns, strict=True)]
        except Unbound as error:
            if error.name in bound and any(isinstance(b.value, s.Lambda | s.Match) for b in let.bindings):
                error.advise(f"a function that calls itself is defined with `let rec {error.name}`")
            raise
        finally:
            solver.level -= 1
        general = all(is_value(binding.value) and is_plain(binding.pattern) for binding in bindings)
        for binding in bindings:
            if not general:
                solver.keep(binding.pattern.type)
        for variable in bound.values():
            if solver.head(variable.type).name != "->":
                solver.keep(variable.type, only=Kind.NUMBER)
        quantified = solver.generalisable(variable.type for variable in bound.values())
        hidden: tuple[str, ...] = ()
        if general and all(isinstance(binding.value, s.Lambda) for binding in bindings):
            hidden = open_parts(solver, self.open_answers[earlier:], quantified)
            del self.open_answers[earlier:]
        self.define(bound, quantified + hidden, len(hidden))
        return s.Let(tuple(bindings), let.recursive, quantified + hidden, span=let.span)

    def binding(self, binding: s.Binding, pattern: s.Term, recursive: bool) -> s.Binding:
        annotated = isinstance(binding.pattern, s.Annotated)
        value = self.check(binding.value, pattern.type, "the annotation asks for" if annotated else "the pattern needs")
        if recursive and not (isinstance(pattern, s.Name) and isinstance(value, s.Lambda)):
            raise Error("type", "`let rec` defines only functions", binding.span)
        return s.Binding(pattern, value, span=binding.span)


def _called(type_: Type) -> str:
    """A name for the argument of a `function`."""
    names = {"list": "items", "array": "items", "int": "n", "float": "x", "char": "c", "string": "text", "*": "parts"}
    return names.get(type_.name) or (type_.name.lower() if type_.name.isidentifier() else "argument")


def _within(why: str) -> str:
    return why if why.endswith("here") or why == _ANYWHERE else f"{why} here"
