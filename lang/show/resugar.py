"""From the core IR back to a syntax tree, so that one printer serves every stage."""

import math
from collections.abc import Hashable, Sequence
from itertools import islice, takewhile
from typing import assert_never, cast

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.effects import allocates, reads
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.nouns import noun, of_type
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.show.order import in_reading_order, unshared
from nablam.lang.show.patterns import Patterns
from nablam.lang.types import UNIT

MOST_FOLDED = 12  # Operations in one expression.
LARGEST_BRANCH = 6  # Operations in an `if` or a comprehension that may stand inside an expression.
LARGEST_CONSTANT = 4  # Scalars in a constant that is written out at each use.

_OVERLOADED = {row.on_floats: row.name for row in PRIMITIVES.values() if row.on_floats}


def resugar(program: c.Program, flat: bool) -> tuple[s.Tree, dict[c.Var, c.Var | c.Function]]:
    """The tree, and what each variable in it stands for. With `flat`, every binding keeps its own line."""
    if not flat:
        program = evolve(
            program, functions={f: unshared(b) for f, b in program.functions.items()}, main=unshared(program.main)
        )
    writer = _Writer(program, flat)
    # In the order of the source, each after what it needs, a function keeps its place from stage to stage.
    order = sorted(program.functions, key=lambda function: (function.from_library, function.span.start))
    graph = {function: c.mentions(program.functions[function]) for function in order}
    users = reaching([function for function in graph if not function.from_library], graph)
    groups: dict[bool, list[s.Let]] = {False: [], True: []}
    for component in components(graph):
        bodies = [program.functions[function] for function in component]
        groups[component[0] in users].append(writer.define(component, bodies, is_cyclic(component, graph)))
    statements, result = writer.statements(program.main)
    meanings = {binder: named for named, binder in writer.binders.items()}
    library = [] if graph else list(takewhile(lambda statement: _is_library(statement, meanings), statements))
    main = s.Block((*groups[True], *statements[len(library) :]), result)
    return s.Tree(writer.variants, (*groups[False], *cast(list[s.Let], library)), main), meanings


def _is_library(statement: s.Statement, meanings: dict[c.Var, c.Var | c.Function]) -> bool:
    """Before `lift`, the library is the first of the local functions of `main`."""
    return any(isinstance(f, c.Function) and f.from_library for f in map(meanings.get, s.defined(statement)))


class _Writer(Patterns):
    def __init__(self, program: c.Program, flat: bool) -> None:
        super().__init__(program)
        self.flat = flat
        self.folded: dict[c.Atom, s.Term] = {}
        self.constants: dict[c.Atom, s.Term] = {}
        self.sizes: dict[c.Atom, int] = {}  # Of the constants.
        self.bodies = program.functions
        self.results = {
            b.tail
            for each in c.walk(*program.bodies)
            for b in each.blocks
            if b.tail and b.tail.operator == c.MakeTuple()
        }
        self.users = {argument: binding for binding in c.walk(*program.bodies) for argument in binding.arguments}

    def scope(self, block: c.Block, stems: Sequence[str]) -> tuple[list[s.Term], s.Term]:
        """The patterns of a block's parameters, and its body."""
        for parameter, stem in zip(block.parameters, stems, strict=True):
            self.name(parameter, stem)
        body = self.block(block)
        return [self.pattern(parameter) for parameter in block.parameters], body

    def atom(self, atom: c.Atom) -> s.Term:
        atom = self.aliases.get(atom, atom)
        if atom in self.folded:
            return self.folded.pop(atom)
        if atom in self.constants:
            return self.constants[atom]
        if isinstance(atom, c.Var):
            return s.Literal(None) if atom.type == UNIT else self.name(atom)
        if atom.value == -math.inf:
            return s.Apply(s.Name("~-"), (s.Name("inf"),))
        return s.Name("inf") if atom.value == math.inf else s.Literal(atom.value, type=atom.type)

    def define(self, functions: Sequence[c.Function], bodies: Sequence[c.Block], recursive: bool) -> s.Let:
        bindings = []
        for function, body in zip(functions, bodies, strict=True):
            patterns, term = self.scope(body, [of_type(parameter.type) for parameter in body.parameters])
            parameters = [s.Literal(None) if pattern.type == UNIT else pattern for pattern in patterns]
            value = s.Lambda(tuple(parameters), term, type=function.type)
            bindings.append(s.Binding(self.name(function), value, span=function.span))
        return s.Let(tuple(bindings), recursive, span=functions[0].span)

    def block(self, block: c.Block) -> s.Term:
        statements, result = self.statements(block)
        last = statements[-1] if statements else None
        if isinstance(result, s.Literal) and result.value is None and isinstance(last, s.Term):
            statements, result = statements[:-1], last
        return s.Block(tuple(statements), result, type=result.type) if statements else result

    def statements(self, block: c.Block) -> tuple[list[s.Statement], s.Term]:
        """A temporary moves into its one use if it is the last thing evaluated before that use, so order is kept."""
        done: list[s.Statement] = []
        waiting: list[tuple[c.Binding, s.Term, int]] = []
        unpacked: dict[int, c.Var] = {}

        def flush() -> None:
            done.extend(self.statement(binding, term) for binding, term, _ in waiting)
            waiting.clear()

        bindings: list[c.Binding] = []
        result = self.splice(block, bindings)
        tail = bindings[-1] if bindings and bindings[-1].target is result else None
        for binding in bindings:
            self.name_operands(binding)
        if not self.flat:
            bindings = [
                binding for binding in self.open_up(block.parameters, bindings) if not self.is_constant(binding)
            ]
            bindings = in_reading_order(bindings, self.may_fold)
        for binding in bindings:
            stem = self.label_taken(binding) or noun(binding, self.word)
            if binding.target not in self.stems or reads(binding.operator):
                self.stems[binding.target] = stem
        for position, binding in enumerate(bindings):
            operator = binding.operator
            weight = (
                0
                if isinstance(operator, c.Construct)
                else 1 + (c.size(*binding.blocks) if self.may_fold(binding) else 0)
            )
            for argument in reversed([self.aliases.get(argument, argument) for argument in binding.arguments]):
                if waiting and waiting[-1][0].target is argument and weight + waiting[-1][2] <= MOST_FOLDED:
                    _, self.folded[argument], more = waiting.pop()
                    weight += more
            if isinstance(operator, c.Define):
                flush()
                recursive = not set(operator.functions).isdisjoint(c.mentions(*binding.blocks))
                done.append(self.define(operator.functions, binding.blocks, recursive))
            elif isinstance(operator, c.Field):
                flush()
                unpacked[operator.index] = binding.target
                if not _continues(bindings[position : position + 2], unpacked):
                    whole = binding.arguments[0]
                    done.append(_let(self.tuple_pattern(whole, unpacked), self.atom(whole), binding))
                    unpacked = {}
            elif binding is tail:
                flush()
                self.folded[binding.target] = self.term(binding)
            elif self.only_unpacks(binding):
                flush()
                done.append(_let(self.constructor_pattern(binding), self.atom(binding.arguments[0]), binding))
            elif not self.is_constant(binding):
                self.name(binding.target, self.stems[binding.target])
                waiting.append((binding, self.term(binding), weight))
                if self.flat or not self.may_fold(binding):
                    flush()
        flush()
        return done, self.atom(result)

    def may_fold(self, binding: c.Binding) -> bool:
        """Whether it is a temporary with one use, and small enough to stand there."""
        if self.has_name(binding) or self.uses[binding.target] != 1 or isinstance(binding.operator, c.Field):
            return False
        if not binding.blocks or self.label_taken(binding):
            return True
        inner = list(islice(c.walk(*binding.blocks), LARGEST_BRANCH + 1))
        plain = len(inner) <= LARGEST_BRANCH and all(map(self.may_fold, inner))
        return plain and isinstance(binding.operator, c.If | c.Generate)

    def has_name(self, binding: c.Binding) -> bool:
        """An adjoint is as clear without its name if it is new, a term of a sum, or part of what a block gives."""
        name, user = binding.target.name, self.users.get(binding.target)
        if name.startswith("d_") and user:
            return not (user.operator == c.Prim("+.") or allocates(binding.operator) or user in self.results)
        return bool(name)

    def is_constant(self, binding: c.Binding) -> bool:
        """Such as `[]` or `(0.0, 0.0)`, which is then written wherever it is used."""
        target, parts = binding.target, binding.arguments
        if (
            target.name
            or target in self.opened
            or not isinstance(binding.operator, c.Construct | c.Closure | c.MakeTuple)
        ):
            return False
        size = sum([1 if isinstance(part, c.Const) else self.sizes.get(part, LARGEST_CONSTANT + 1) for part in parts])
        if size <= LARGEST_CONSTANT and not (parts and self.flat):
            self.constants[target], self.sizes[target] = self.term(binding), max(size, 1)
        return target in self.constants

    def name_operands(self, binding: c.Binding) -> None:
        """A temporary is best called after the parameter, field or state that it becomes."""
        match binding.operator:
            case c.Call(function) if function in self.bodies:
                names: Sequence[str] = [parameter.name for parameter in self.bodies[function].parameters]
            case c.Construct(tag):
                names = self.declared[binding.target.type.name].constructors[tag].labels
            case c.MakeTuple() if (own := binding.target.name) and self.word(binding.arguments[0]) == f"{own}_value":
                names = ["", f"d_{own}"]
            case _:
                names = ()
        for operand, name in zip(binding.arguments, names, strict=False):
            if len(name) > 2:
                self.stems.setdefault(operand, name)

    def statement(self, binding: c.Binding, term: s.Term) -> s.Statement:
        return term if binding.target.type == UNIT else _let(self.pattern(binding.target), term, binding)

    def thunk(self, block: c.Block) -> s.Term:
        parameters, body = self.scope(block, ["x"] * len(block.parameters))
        return s.Lambda(tuple(parameters) or (s.Literal(None),), body)

    def term(self, binding: c.Binding) -> s.Term:
        return evolve(self.operation(binding), span=binding.span, type=binding.target.type)

    def operation(self, binding: c.Binding) -> s.Term:
        operator, blocks = binding.operator, binding.blocks
        arguments = tuple([self.atom(argument) for argument in binding.arguments])
        match operator:
            case c.Prim(name):
                primitive = s.Name(f"#{name}" if isinstance(operator, c.Chosen) else _OVERLOADED.get(name, name))
                return s.Apply(primitive, arguments) if arguments else primitive
            case c.Call(function) | c.Closure(function):
                return s.Apply(self.name(function), arguments) if arguments else self.name(function)
            case c.Apply():
                return s.Apply(arguments[0], arguments[1:])
            case c.MakeTuple():
                return s.Tuple(arguments)
            case c.MakeArray():
                return s.Array(arguments)
            case c.Construct(tag):
                return self.construct(binding.target.type, tag, arguments)
            case c.If():
                return _conditional(arguments[0], self.block(blocks[0]), self.block(blocks[1]), self.flat)
            case c.Match() if label := self.label_taken(binding):
                return s.Field(arguments[0], label)
            case c.Match(tags):
                cases = []
                for case_tag, block in zip(tags, blocks, strict=True):
                    type_ = binding.arguments[0].type
                    fields, body = self.scope(block, self.captures(type_, case_tag))
                    pattern = s.Wildcard() if case_tag is None else self.construct(type_, case_tag, fields)
                    cases.append(
                        s.Case(pattern, None, body, span=block.bindings[0].span if block.bindings else binding.span)
                    )
                return s.Match(arguments[0], tuple(cases)) if self.flat else _paired(arguments[0], cases)
            case c.Loop(step):
                (index, *states), body = self.scope(blocks[0], ["i", *["state"] * len(arguments[2:])])
                state, start = (
                    s.Tuple(tuple(x)) if len(x) > 1 else x[0] if x else None for x in (states, arguments[2:])
                )
                return s.For(index, arguments[0], arguments[1], step, body, state, start)
            case c.Region(name):
                return s.Apply(s.Name(name), (*arguments, *map(self.thunk, blocks)))
            case c.Try():
                body, returns = (
                    self.block(blocks[0]),
                    blocks[1].bindings or blocks[1].result not in blocks[1].parameters,
                )
                (value,), returned = self.scope(blocks[1], ["value"])
                (failure,), raised = self.scope(blocks[2], ["failure"])
                return s.Match(
                    body, (s.Case(value, None, returned),) if returns else (), (s.Case(failure, None, raised),)
                )
            case c.While():
                return s.While(self.block(blocks[0]), self.block(blocks[1]))
            case c.Generate():
                return s.Comprehension(self.pattern(blocks[0].parameters[0], "i"), arguments[0], self.block(blocks[0]))
            case c.Define() | c.Field():
                raise AssertionError("a statement, not a term")
            case _:
                assert_never(operator)


def _let(pattern: s.Term, value: s.Term, binding: c.Binding) -> s.Let:
    return s.Let((s.Binding(pattern, value, span=binding.span),), span=binding.span)


def _conditional(test: s.Term, then: s.Term, otherwise: s.Term, flat: bool) -> s.Term:
    """An `if`, in the shortest form that says the same."""
    match test, then, otherwise:
        case _, _, s.Literal(None):
            return s.If(test, then, None)
        case s.Apply(s.Name("=", None)), s.Literal(None), _:
            return s.If(evolve(test, function=s.Name("<>")), otherwise, None)
        case _, _, s.Literal(False) if not (flat or isinstance(then, s.Block | s.Match | s.If)):
            return s.Apply(s.Name("&&"), (test, then))
        case _, s.Literal(True), _ if not (flat or isinstance(otherwise, s.Block | s.Match | s.If)):
            return s.Apply(s.Name("||"), (test, otherwise))
    return s.If(test, then, otherwise)


def _paired(subject: s.Term, cases: Sequence[s.Case]) -> s.Match:
    """Where each case only matches on a second value, and they all fail alike, one match takes both values."""
    pairs, seconds = [], {}
    for case in cases:
        match case.body:
            case s.Match(s.Name(_, binder) as second, (*inner, s.Case(s.Wildcard(), _, body) as otherwise), ()) if (
                failure := _plain_failure(body)
            ) and binder not in s.binders(case.pattern):
                seconds[binder, failure] = second, otherwise
                pairs += [evolve(each, pattern=s.Tuple((case.pattern, each.pattern))) for each in inner]
            case _:
                return s.Match(subject, tuple(cases))
    if len(seconds) > 1 or any(isinstance(case.pattern, s.Wildcard) for case in cases):
        return s.Match(subject, tuple(cases))
    ((second, otherwise),) = seconds.values()
    return s.Match(s.Tuple((subject, second)), (*pairs, otherwise))


def _plain_failure(term: s.Term) -> Hashable:
    match term:
        case s.Apply(s.Name("failwith", None), (s.Literal(text),)):
            return text
        case s.Apply(s.Name("failwith", None), (s.Apply(s.Name(_, function), (s.Literal(None),)),)):
            return function
    return None


def _continues(pair: Sequence[c.Binding], taken: dict[int, c.Var]) -> bool:
    """Whether the second binding takes another field of the tuple that the first takes one of."""
    match pair:
        case [first, c.Binding(_, c.Field(index), arguments)]:
            return arguments[0] is first.arguments[0] and index not in taken
    return False
