"""Functions that are too long to optimise, such as one with a literal of thousands of rows.

An optimising C compiler takes minutes over a long run of statements, and without optimising it takes seconds. So such
a function is not optimised, and its loops, where the time goes, move to functions of their own that are.
"""

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program
from nablam.lang.rewrite import Rewriter

LONGEST = 1500  # Statements.
AGGREGATE = 6  # How many statements it costs the C compiler to make an object or a tuple.
DEEPEST = 12  # Blocks inside each other.


class Nesting:
    """How deep the blocks of a binding go."""

    def __init__(self) -> None:
        self._heights: dict[Block, int] = {}

    def height(self, block: Block) -> int:
        if block not in self._heights:
            inner = [self.height(inner) for binding in block.bindings for inner in binding.blocks]
            self._heights[block] = 1 + max(inner, default=0)
        return self._heights[block]

    def deep_block(self, binding: Binding) -> Block | None:
        """The deepest block of a branch, if it is too deep for braces."""
        block = max(binding.blocks, key=self.height)
        return block if self.height(block) > DEEPEST else None


def sprawls(*blocks: Block) -> bool:
    return _length(*blocks) > LONGEST


def _length(*blocks: Block) -> int:
    """Of the longest way through. Many short branches are no trouble."""

    def weight(binding: Binding) -> int:
        makes = isinstance(binding.operator, c.Construct | c.MakeArray | c.MakeTuple) and binding.arguments
        return (AGGREGATE if makes else 1) + _length(*binding.blocks)

    return max([sum([weight(binding) for binding in block.bindings]) for block in blocks], default=0)


def outline_loops(program: Program) -> tuple[Program, dict[Function, Block]]:
    """The program with the loops of its sprawling functions moved out, and the functions that hold them now."""
    outliner = _Outliner()
    bodies = [outliner.block(body) if sprawls(body) else body for body in program.bodies]
    functions = dict(zip(program.functions, bodies[:-1], strict=True))
    return evolve(program, functions=functions | outliner.loops, main=bodies[-1]), outliner.loops


class _Outliner(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.loops: dict[Function, Block] = {}

    def binding(self, binding: Binding) -> Atom:
        if not c.is_loop(binding) or sprawls(*binding.blocks):
            return super().binding(binding)
        loop = Block((), (binding,), binding.target)
        captures = tuple(c.free(loop))
        function = Function("loop", tuple([capture.type for capture in captures]), binding.target.type)
        self.loops[function] = Rewriter().block(evolve(loop, parameters=captures))
        return self.call(function, *map(self.atom, captures), name=binding.target.name)
