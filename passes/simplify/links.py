"""Idle links: a closure that does nothing but call the one that it has captured is that one.

let rec apply f x = match f with Back earlier -> apply earlier x | …      makes `Back e` the same as `e`
"""

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program
from nablam.lang.rewrite import Rewriter
from nablam.passes.simplify.liveness import is_of_closures


def skip_idle_links(program: Program) -> Program:
    idle = {
        (name, tag)
        for name, variant in program.variants.items()
        if is_of_closures(variant)
        for tag, constructor in enumerate(variant.constructors)
        if [field.name for field in constructor.fields] == [name]
    }
    for function, body in [*program.functions.items(), (None, program.main)] if idle else ():
        for binding in c.walk(body):
            if isinstance(binding.operator, c.Match):
                name, arms = (
                    binding.arguments[0].type.name,
                    dict(zip(binding.operator.tags, binding.blocks, strict=True)),
                )
                idle -= {
                    (n, tag) for n, tag in idle if n == name and not _goes_on(function, body, binding, arms.get(tag))
                }
    made = (
        {(b.target.type.name, b.operator.tag) for b in c.walk(*program.bodies) if isinstance(b.operator, c.Construct)}
        if idle
        else set()
    )
    return _Skipper(idle).program(program) if idle & made else program


def _goes_on(function: Function | None, body: Block, match: Binding, arm: Block | None) -> bool:
    """Whether the function is only this match, and the arm only calls it again with the capture for the closure."""
    if not (function and arm and body.bindings == (match,) and body.tail and arm.tail and len(arm.bindings) == 1):
        return False
    again = tuple(
        [arm.parameters[0] if parameter is match.arguments[0] else parameter for parameter in body.parameters]
    )
    return arm.tail.operator == c.Call(function) and arm.tail.arguments == again


class _Skipper(Rewriter):
    def __init__(self, idle: set[tuple[str, int]]) -> None:
        super().__init__()
        self.idle = idle

    def binding(self, binding: Binding) -> Atom:
        if isinstance(binding.operator, c.Construct) and (binding.target.type.name, binding.operator.tag) in self.idle:
            return self.atom(binding.arguments[0])
        return super().binding(binding)
