"""Building core code, and the one traversal that passes share."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import UNIT, Type, Variants, match_type, substitute, tuple_of, uncurry

Build = Callable[[], Atom]


class Builder:
    """Appends bindings to the block that is being built, each with the current `span`."""

    def __init__(self) -> None:
        self.bindings: list[Binding] = []
        self.span = NOWHERE

    def emit(
        self, operator: c.Operator, arguments: Iterable[Atom], type_: Type, blocks: Iterable[Block] = (), name: str = ""
    ) -> Atom:
        return self.add(Binding(Var(name, type_), operator, tuple(arguments), tuple(blocks), self.span))

    def add(self, binding: Binding) -> Atom:
        self.bindings.append(binding)
        return binding.target

    def named(self, name: str, body: Build) -> Atom:
        """What `body` gives. If that is the last thing it emits and a temporary, it is called `name`."""
        count, result = len(self.bindings), body()
        last = self.bindings[-1] if len(self.bindings) > count else None
        if not (name and last and last.target is result and not last.target.name):
            return result
        self.bindings.pop()
        return self.add(Binding(Var(name, result.type), last.operator, last.arguments, last.blocks, last.span))

    def build(self, body: Build, parameters: Iterable[Var] = ()) -> Block:
        """The block of what `body` emits and returns."""
        outer, span, self.bindings = self.bindings, self.span, []
        result = body()
        block = Block(tuple(parameters), tuple(self.bindings), result)
        self.bindings, self.span = outer, span
        return block

    def prim(self, name: str, *arguments: Atom) -> Atom:
        """A primitive whose arguments decide its type."""
        parameters, result = uncurry(PRIMITIVES[name].type)
        instance: dict[str, Type] = {}
        for parameter, argument in zip(parameters, arguments, strict=True):
            match_type(parameter, argument.type, instance)
        return self.emit(c.Prim(name), arguments, substitute(result, instance))

    def fail(self, message: str, type_: Type) -> Atom:
        return self.emit(c.Prim("failwith"), [Const(message)], type_)

    def call(self, function: Function, *arguments: Atom, name: str = "") -> Atom:
        return self.emit(c.Call(function), arguments, function.result, name=name)

    def closure(self, function: Function, *arguments: Atom) -> Atom:
        return self.emit(c.Closure(function), arguments, uncurry(function.type, len(arguments))[1])

    def pack(self, items: Sequence[Atom], name: str = "") -> Atom:
        """A tuple of any number of items: unit for none, the item itself for one."""
        if len(items) < 2:
            return items[0] if items else NOTHING
        return self.emit(c.MakeTuple(), items, tuple_of([item.type for item in items]), name=name)

    def field(self, whole: Atom, index: int, name: str = "") -> Atom:
        return self.emit(c.Field(index), [whole], whole.type.arguments[index], name=name)

    def unpack(self, whole: Atom, count: int) -> list[Atom]:
        """The inverse of `pack`."""
        return [whole] if count == 1 else [self.field(whole, index) for index in range(count)]

    def construct(self, type_: Type, tag: int, *fields: Atom) -> Atom:
        return self.emit(c.Construct(tag), fields, type_)

    def branch(self, condition: Atom, then: Build, otherwise: Build) -> Atom:
        blocks = self.build(then), self.build(otherwise)
        return self.emit(c.If(), [condition], blocks[0].result.type, blocks)

    def several(
        self, operator: c.Operator, arguments: Sequence[Atom], blocks: Sequence[Block], names: Sequence[str]
    ) -> list[Atom]:
        """Emit a loop or a branch that gives one value for each name."""
        if len(names) == 1:
            return [self.emit(operator, arguments, blocks[-1].result.type, blocks, names[0])]
        whole = self.emit(operator, arguments, blocks[-1].result.type, blocks)
        return [self.field(whole, index, name) for index, name in enumerate(names)]

    def carrying(self, step: int, ends: Sequence[Atom], initial: Sequence[Atom], turn: Block) -> list[Atom]:
        """The last values of the states of a loop."""
        names = [state.name for state in turn.parameters[1:]]
        return self.several(c.Loop(step) if initial else c.For(step), [*ends, *initial], [turn], names)

    def cases(self, scrutinee: Atom, variants: Variants, case: Callable[[int, Sequence[Var]], Atom]) -> Atom:
        """A match with a block for every tag, which `case` builds from the tag and the fields."""
        variant, blocks = variants[scrutinee.type.name], []
        tags = tuple(range(len(variant.constructors)))
        for tag in tags:
            fields = [Var("", field) for field in variant.fields(scrutinee.type, tag)]
            blocks.append(self.build(lambda: case(tag, fields), fields))  # noqa: B023 - called at once
        return self.emit(c.Match(tags), [scrutinee], blocks[0].result.type, blocks)

    def lambda_(self, name: str, parameters: Iterable[Var], body: Build, origin: str = "") -> Atom:
        """A new local function, as a value."""
        block = self.build(body, parameters)
        self.define(function := c.function_for(name, block, self.span, origin), block)
        return self.closure(function)

    def define(self, function: Function, body: Block) -> None:
        self.emit(c.Define((function,)), (), UNIT, [body])


class Rewriter(Builder):
    """Copies code, with fresh variables. A pass overrides `binding` for the operators that it is about."""

    def __init__(self) -> None:
        super().__init__()
        self.atoms: dict[Var, Atom] = {}
        self.functions: dict[Function, Function] = {}
        self.pinned: Span | None = None  # The span for every binding, in place of its own.

    def type(self, type_: Type) -> Type:
        return type_

    def type_of(self, variable: Var) -> Type:
        return self.type(variable.type)

    def signature(self, function: Function, body: Block) -> Function:
        """The function that takes the place of `function`."""
        parameters = tuple([self.type_of(parameter) for parameter in body.parameters])
        return Function(function.name, parameters, self.type(function.result), function.span, function.origin)

    def atom(self, atom: Atom) -> Atom:
        return self.atoms.get(atom, atom) if isinstance(atom, Var) else atom

    def arguments(self, binding: Binding) -> list[Atom]:
        return [self.atom(argument) for argument in binding.arguments]

    def fresh(self, variable: Var) -> Var:
        self.atoms[variable] = new = Var(variable.name, self.type_of(variable))
        return new

    def block(self, block: Block) -> Block:
        return self.build(lambda: self.body(block), [self.fresh(parameter) for parameter in block.parameters])

    def function(self, function: Function, body: Block) -> Block:
        return self.block(body)

    def body(self, block: Block) -> Atom:
        """Rewrite a block's bindings into the block that is being built, and give its result."""
        for binding in block.bindings:
            self.span = self.pinned or binding.span
            self.atoms[binding.target] = self.binding(binding)
        return self.atom(block.result)

    def inline(self, block: Block, arguments: Iterable[Atom]) -> Atom:
        span = self.span
        self.atoms.update(zip(block.parameters, arguments, strict=True))
        result = self.body(block)
        self.span = span
        return result

    def inline_here(self, block: Block, arguments: Iterable[Atom]) -> Atom:
        """Inline code that the pass has added, as it is but for its spans, which become the current one."""
        copier = Rewriter()
        copier.bindings, copier.pinned = self.bindings, self.span
        return copier.inline(block, arguments)

    def binding(self, binding: Binding) -> Atom:
        """Emit what takes the place of `binding`, and give what stands for its target."""
        operator, target = binding.operator, binding.target
        arguments = self.arguments(binding)
        if isinstance(operator, c.Define):
            group = list(zip(operator.functions, binding.blocks, strict=True))
            self.functions.update({function: self.signature(function, body) for function, body in group})
            operator = c.Define(tuple([self.functions[function] for function in operator.functions]))
            blocks = [self.function(function, body) for function, body in group]
        else:
            if isinstance(operator, c.Call | c.Closure) and operator.function in self.functions:
                operator = type(operator)(self.functions[operator.function])
            blocks = [self.block(block) for block in binding.blocks]
        return self.emit(operator, arguments, self.type_of(target), blocks, target.name)

    def program(self, program: Program) -> Program:
        """Every function and `main`, rewritten. A pass that changes the variants puts its own in afterwards."""
        self.functions.update({f: self.signature(f, body) for f, body in program.functions.items()})
        functions = {self.functions[f]: self.function(f, body) for f, body in program.functions.items()}
        return Program(program.variants, functions, self.block(program.main))


class Retagger(Rewriter):
    """`tags` has, for some variants, the new tag of each constructor that stays. The cases for the others go."""

    def __init__(self, tags: Mapping[str, Mapping[int, int]]) -> None:
        super().__init__()
        self.tags = tags

    def binding(self, binding: Binding) -> Atom:
        match binding.operator:
            case c.Construct(tag) if tags := self.tags.get(binding.target.type.name):
                binding = evolve(binding, operator=c.Construct(tags[tag]))
            case c.Match(cases) if tags := self.tags.get(binding.arguments[0].type.name):
                arms: dict[int | None, Block] = {}
                for case, block in zip(cases, binding.blocks, strict=True):
                    if case in tags or (case is None and len(arms) <= max(tags.values())):
                        arms.setdefault(None if case is None else tags[case], block)
                binding = evolve(binding, operator=c.Match(tuple(arms)), blocks=tuple(arms.values()))
        return super().binding(binding)
