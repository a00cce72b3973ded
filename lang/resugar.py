"""From the core IR back to a syntax tree, so that one printer serves every stage."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import assert_never

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import syntax as s
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.names import Names
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import BUILTIN_VARIANTS, CONS, NIL, UNIT, Type, Variant, Variants

MOST_FOLDED = 12  # Operations in one expression.

_OVERLOADED = {row.on_floats: row.name for row in PRIMITIVES.values() if row.on_floats}


def resugar(program: c.Program, flat: bool) -> s.Tree:
    """With `flat`, every binding keeps its own line."""
    writer = _Writer(program, flat)
    graph = {function: c.mentions(body) for function, body in program.functions.items()}
    users = reaching([function for function in graph if not function.from_library], graph)
    groups: dict[bool, list[s.Let]] = {False: [], True: []}
    for component in components(graph):
        bodies = [program.functions[function] for function in component]
        groups[component[0] in users].append(writer.define(component, bodies, is_cyclic(component, graph)))
    statements, result = writer.statements(program.main)
    return s.Tree(writer.variants, tuple(groups[False]), s.Block((*groups[True], *statements), result))


def _distinct_constructors(variants: Variants) -> Variants:
    names = Names({constructor.name for variant in BUILTIN_VARIANTS.values() for constructor in variant.constructors})
    return {
        name: BUILTIN_VARIANTS.get(name)
        or Variant(tuple(evolve(each, name=names.fresh(each.name)) for each in variant.constructors))
        for name, variant in variants.items()
    }


class _Writer:
    def __init__(self, program: c.Program, flat: bool) -> None:
        self.flat = flat
        self.variants = _distinct_constructors(program.variants)
        self.uses = Counter(c.uses(*program.bodies))
        self.binders: dict[c.Var | c.Function, c.Var] = {}
        self.folded: dict[c.Atom, s.Term] = {}

    def name(self, named: c.Var | c.Function, stem: str = "") -> s.Name:
        if named not in self.binders:
            self.binders[named] = c.Var(named.name or stem, named.type)
        return s.Name(named.name, self.binders[named], type=named.type)

    def pattern(self, variable: c.Var, stem: str = "") -> s.Term:
        return self.name(variable, stem) if self.uses[variable] else s.Wildcard(type=variable.type)

    def atom(self, atom: c.Atom) -> s.Term:
        if atom in self.folded:
            return self.folded.pop(atom)
        if isinstance(atom, c.Var):
            return self.name(atom)
        if atom.value == -math.inf:
            return s.Apply(s.Name("~-"), (s.Name("inf"),))
        return s.Name("inf") if atom.value == math.inf else s.Literal(atom.value, type=atom.type)

    def define(self, functions: Sequence[c.Function], bodies: Sequence[c.Block], recursive: bool) -> s.Let:
        bindings = []
        for function, body in zip(functions, bodies, strict=True):
            parameters = [
                s.Literal(None) if p.type == UNIT and not self.uses[p] else self.pattern(p, "x")
                for p in body.parameters
            ]
            value = s.Lambda(tuple(parameters), self.block(body), type=function.type)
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

        for position, binding in enumerate(block.bindings):
            operator, weight = binding.operator, 1
            for argument in reversed(binding.arguments):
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
                if not _continues(block.bindings[position : position + 2], unpacked):
                    done.append(self.unpack(binding, unpacked))
                    unpacked = {}
            elif binding is block.tail:
                flush()
                self.folded[binding.target] = self.term(binding)
            else:
                foldable = not (self.flat or binding.target.name or binding.blocks) and self.uses[binding.target] == 1
                if binding.blocks:
                    flush()  # The blocks may use what is waiting, and must find it named.
                waiting.append((binding, self.term(binding), weight))
                if not foldable:
                    flush()
        flush()
        return done, self.atom(block.result)

    def statement(self, binding: c.Binding, term: s.Term) -> s.Statement:
        if binding.target.type == UNIT and not self.uses[binding.target]:
            return term
        pattern = self.pattern(binding.target, _noun(binding))
        return s.Let((s.Binding(pattern, term, span=binding.span),), span=binding.span)

    def unpack(self, last: c.Binding, targets: dict[int, c.Var]) -> s.Let:
        """Neighbouring fields of one tuple, as one pattern."""
        whole = last.arguments[0]
        count = len(whole.type.arguments)
        items = [self.pattern(targets[i], "part") if i in targets else s.Wildcard() for i in range(count)]
        return s.Let((s.Binding(s.Tuple(tuple(items)), self.atom(whole), span=last.span),), span=last.span)

    def construct(self, type_: Type, tag: int, fields: Sequence[s.Term]) -> s.Term:
        if type_.name == "list" and tag == NIL:
            return s.List(())
        if type_.name == "list" and tag == CONS and isinstance(fields[1], s.List):
            return s.List((fields[0], *fields[1].items))
        argument = s.Tuple(tuple(fields)) if len(fields) > 1 else fields[0] if fields else None
        return s.Construct(self.variants[type_.name].constructors[tag].name, argument, tag)

    def term(self, binding: c.Binding) -> s.Term:
        return evolve(self.operation(binding), span=binding.span, type=binding.target.type)

    def operation(self, binding: c.Binding) -> s.Term:
        operator, blocks = binding.operator, binding.blocks
        arguments = tuple([self.atom(argument) for argument in binding.arguments])
        match operator:
            case c.Prim(name):
                primitive = s.Name(_OVERLOADED.get(name, name))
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
                then, otherwise = self.block(blocks[0]), self.block(blocks[1])
                nothing = isinstance(otherwise, s.Literal) and otherwise.value is None
                return s.If(arguments[0], then, None if nothing else otherwise)
            case c.Match(tags):
                cases = []
                for case_tag, block in zip(tags, blocks, strict=True):
                    fields = [self.pattern(parameter, "field") for parameter in block.parameters]
                    type_ = binding.arguments[0].type
                    pattern = s.Wildcard() if case_tag is None else self.construct(type_, case_tag, fields)
                    cases.append(s.Case(pattern, None, self.block(block)))
                return s.Match(arguments[0], tuple(cases))
            case c.For(step):
                index = self.pattern(blocks[0].parameters[0], "i")
                return s.For(index, arguments[0], arguments[1], step, self.block(blocks[0]))
            case c.While():
                return s.While(self.block(blocks[0]), self.block(blocks[1]))
            case c.Generate():
                return s.Comprehension(self.pattern(blocks[0].parameters[0], "i"), arguments[0], self.block(blocks[0]))
            case c.Define() | c.Field():
                raise AssertionError("a statement, not a term")
            case _:
                assert_never(operator)


def _continues(pair: Sequence[c.Binding], taken: dict[int, c.Var]) -> bool:
    """Whether the second binding takes another field of the tuple that the first takes one of."""
    match pair:
        case [first, c.Binding(_, c.Field(index), arguments)]:
            return arguments[0] is first.arguments[0] and index not in taken
    return False


def _noun(binding: c.Binding) -> str:
    """A stem for a temporary that needs a name."""
    match binding.operator:
        case c.Prim(name):
            operand = binding.arguments[0] if len(binding.arguments) == 1 else None
            row = PRIMITIVES[name]
            if row.partials and isinstance(operand, c.Var) and operand.name:
                return f"{row.noun or name}_{operand.name}"
            return row.noun or (f"{name}_y" if name.isidentifier() else "t")
        case c.Call(function):
            return f"{function.name}_result"
        case c.Closure(function):
            return f"{function.name}_closure"
        case c.MakeTuple():
            return "pair" if len(binding.arguments) == 2 else "tuple"
        case c.MakeArray() | c.Generate():
            return "array"
        case c.Construct():
            return binding.target.type.name.lower()
    return "result"
