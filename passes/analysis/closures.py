"""Making and applying closures while retyping, as `models`, `exceptions` and `cps` do."""

from collections.abc import Callable, Container, Hashable, Sequence

from nablam.lang.core import Apply, Atom, Block, Function, Var
from nablam.lang.rewrite import Build
from nablam.lang.types import UNIT, uncurry
from nablam.passes.analysis.flow import PARAMETER, RESULT, Shape
from nablam.passes.analysis.retype import Reshaper


class ClosureMaker(Reshaper):
    """For a pass that changes how some functions are called. Its own lambdas are named after the function around."""

    enclosing = Function("main", (), UNIT, origin="main")

    def function(self, function: Function, body: Block) -> Block:
        outer, self.enclosing = self.enclosing, function
        block, self.enclosing = self.function_body(function, body), outer
        return block

    def function_body(self, function: Function, body: Block) -> Block:
        return self.block(body)

    def local(self, suffix: str, parameters: Sequence[Var], body: Build) -> Atom:
        return self.lambda_(f"{self.enclosing.name}_{suffix}", parameters, body, self.enclosing.origin)

    def apply(self, function: Atom, *arguments: Atom) -> Atom:
        return self.emit(Apply(), [function, *arguments], uncurry(function.type, len(arguments))[1])

    def wrapped(self, suffix: str, sets: Sequence[Shape], body: Callable[[Sequence[Atom]], Atom]) -> Atom:
        """A plain function with a parameter for each of these arrows, for a primitive."""
        parameters = [Var("x", self.types.type(shape.item(PARAMETER))) for shape in sets]
        return self.local(suffix, parameters, lambda: body(parameters))

    def parameters_up_to(self, shape: Shape, most: int, changed: Container[Hashable]) -> tuple[list[Var], Shape]:
        """A parameter for each arrow of a function value up to the first that is `changed`, and the last of those."""
        parameter = Var("x", self.types.type(shape.item(PARAMETER)))
        if most == 1 or shape in changed:
            return [parameter], shape
        later, last = self.parameters_up_to(shape.item(RESULT), most - 1, changed)
        return [parameter, *later], last
