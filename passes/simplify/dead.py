"""Dead code: the bindings, parameters, results, captures and functions that are not live."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Program, Var
from nablam.lang.effects import never_returns
from nablam.lang.types import UNIT, Constructor
from nablam.passes.simplify.liveness import Liveness

T = TypeVar("T")


def drop_dead_code(program: Program, kept: str = "") -> Program:
    reached = c.reached_from(program, c.mentions(program.main))
    functions = {function: body for function, body in program.functions.items() if function in reached}
    return c.prune(_Sweeper(Liveness(evolve(program, functions=functions), kept)).sweep())


def sweep(block: Block, removable: Callable[[Binding], bool], deep: bool = True) -> Block:
    """One block without its unused bindings, of those that are `removable`."""
    live: set[Atom] = set()

    def swept(block: Block) -> Block:
        live.add(block.result)
        kept: list[Binding] = []
        for binding in reversed(block.bindings):
            if binding.target in live or not removable(binding):
                live.update(binding.arguments, () if deep else c.uses(*binding.blocks))
                kept.append(
                    evolve(binding, blocks=tuple([swept(b) for b in binding.blocks]))
                    if deep and binding.blocks
                    else binding
                )
        return Block(block.parameters, tuple(reversed(kept)), block.result)

    return swept(block)


class _Sweeper:
    def __init__(self, liveness: Liveness) -> None:
        self.program, self.live, self.is_closure = liveness.program, liveness.live, liveness.is_closure
        self.signatures: dict[Function, Function] = {}
        names = {function.name for function in self.program.functions}
        for f, body in self.program.functions.items():
            types = tuple([parameter.type for parameter in body.parameters if parameter in self.live]) or (UNIT,)
            # An `apply` that has taken in its only function goes by that one's name.
            stem = f.name.removeprefix("apply_")
            name = f.name if stem in names or self.dispatches(body) else stem
            self.signatures[f] = Function(name, types, f.result if f in self.live else UNIT, f.span, f.origin)

    def dispatches(self, body: Block) -> bool:
        tail = body.tail
        return (
            tail is not None and isinstance(tail.operator, c.Match) and self.is_closure(tail.arguments[0].type.name, 0)
        )

    def sweep(self) -> Program:
        functions = {}
        for function, body in self.program.functions.items():
            parameters = [p for p in body.parameters if p in self.live] or [Var("", UNIT)]
            functions[self.signatures[function]] = self.block(body, parameters, function in self.live)
        variants = {
            name: evolve(
                old, constructors=tuple([self.constructor(name, *each) for each in enumerate(old.constructors)])
            )
            for name, old in self.program.variants.items()
        }
        return Program(variants, functions, self.block(self.program.main, self.program.main.parameters, True))

    def captures(self, name: str, tag: int | None, fields: Iterable[T]) -> tuple[T, ...]:
        """Those of a constructor's fields that stay."""
        every = not self.is_closure(name, tag)
        return tuple([field for position, field in enumerate(fields) if every or (name, tag, position) in self.live])

    def constructor(self, name: str, tag: int, old: Constructor) -> Constructor:
        return evolve(old, fields=self.captures(name, tag, old.fields), labels=self.captures(name, tag, old.labels))

    def block(self, block: Block, parameters: Iterable[Var], has_result: bool) -> Block:
        bindings = tuple([self.binding(binding) for binding in block.bindings if binding in self.live])
        ends_in_unit = block.tail in self.live and bindings[-1].target.type == UNIT
        result = bindings[-1].target if ends_in_unit else block.result if has_result else NOTHING
        return Block(tuple(parameters), bindings, result)

    def binding(self, binding: Binding) -> Binding:
        if binding.target in self.live and isinstance(binding.operator, (c.Prim, c.Field, c.MakeTuple)):
            return binding
        target, operator, arguments, blocks = binding.target, binding.operator, binding.arguments, binding.blocks
        gives = target in self.live or target.type == UNIT
        match operator:
            case c.Call(function) | c.Closure(function):
                parameters = self.program.functions[function].parameters
                arguments = tuple([a for p, a in zip(parameters, arguments, strict=False) if p in self.live])
                arguments = arguments or ((NOTHING,) if isinstance(operator, c.Call) else ())
                operator, gives = type(operator)(self.signatures[function]), gives or function in self.live
            case c.Construct(tag):
                arguments = self.captures(target.type.name, tag, arguments)
            case c.If():
                blocks = tuple([self.block(block, (), gives) for block in blocks])
            case c.Match(tags):
                arms = zip(tags, blocks, strict=True)
                name = arguments[0].type.name
                blocks = tuple([self.block(arm, self.captures(name, tag, arm.parameters), gives) for tag, arm in arms])
            case _ if blocks:
                blocks, gives = tuple([self.block(block, block.parameters, True) for block in blocks]), True
            case _ if gives or not never_returns(operator):
                return binding
        return Binding(target if gives else Var("", UNIT), operator, arguments, blocks, binding.span)
