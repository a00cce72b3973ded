"""No ref: the store is passed in and out.

Needs `oneref`. A function that reads the store takes it in place of the ref, and one that writes it also returns
it. Any other function keeps its signature. A loop that writes becomes a tail-recursive function.

    let next store = store := !store + 1; !store    becomes    let next store = let store = store + 1 in (store, store)
"""

from collections.abc import Hashable

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Program, Var
from nablam.lang.graphs import reaching
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import UNIT, Type, tuple_of
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops.recursion import loops_to_functions


def pass_the_store(program: Program) -> Program:
    if "ref" not in c.primitives_in(program.main):
        return program
    loops = {node for node in _writers(program) if isinstance(node, Binding) and c.is_loop(node)}
    program = lift_lambdas(loops_to_functions(program, loops))
    return c.prune(_Threader(program).program(program))


def _writers(program: Program) -> dict[Hashable, None]:
    """The functions and bindings that may write the store."""
    return reaching(c.applications([":="], *program.bodies), c.run_graph(program))


class _Threader(Rewriter):
    """Every variable that named the ref now stands for `current`, the latest version of the store."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.writers = _writers(program)
        self.store = next(b.arguments[0].type for b in program.main.bindings if b.operator == c.Prim("ref"))
        self.current: Atom = NOTHING

    def type(self, type_: Type) -> Type:
        return self.store if type_.name == "ref" else type_

    def atom(self, atom: Atom) -> Atom:
        return self.current if atom.type.name == "ref" else super().atom(atom)

    def fresh(self, variable: Var) -> Var:
        new = super().fresh(variable)
        self.current = new if variable.type.name == "ref" else self.current
        return new

    def with_store(self, result: Type) -> Type:
        return self.store if result == UNIT else tuple_of([result, self.store])

    def signature(self, function: Function, body: Block) -> Function:
        plain = super().signature(function, body)
        return evolve(plain, result=self.with_store(plain.result)) if function in self.writers else plain

    def function(self, function: Function, body: Block) -> Block:
        return self.writing_block(body) if function in self.writers else self.block(body)

    def writing_block(self, block: Block) -> Block:
        """A block that gives the store with its result. A tail call that does so itself stays a tail call."""

        def body() -> Atom:
            tail = block.tail
            if tail and tail in self.writers and not isinstance(tail.operator, c.Prim):
                self.body(Block((), block.bindings[:-1], NOTHING))
                self.span = tail.span
                return self.writing(tail)
            result = self.body(block)
            return self.current if result.type == UNIT else self.pack([result, self.current])

        before = self.current
        rewritten = self.build(body, [self.fresh(parameter) for parameter in block.parameters])
        self.current = before
        return rewritten

    def writing(self, binding: Binding) -> Atom:
        operator, type_ = binding.operator, self.with_store(binding.target.type)
        if isinstance(operator, c.Call):
            operator = c.Call(self.functions[operator.function])
        blocks = [self.writing_block(block) for block in binding.blocks]
        return self.emit(operator, self.arguments(binding), type_, blocks, "store" if type_ == self.store else "")

    def binding(self, binding: Binding) -> Atom:
        target = binding.target
        match binding.operator:
            case c.Prim("ref" | ":="):
                self.current = self.atom(binding.arguments[-1])
                return NOTHING
            case c.Prim("!"):
                return self.current
        if binding not in self.writers:
            return super().binding(binding)
        both = self.writing(binding)
        if target.type == UNIT:
            self.current = both
            return NOTHING
        result, self.current = self.field(both, 0, target.name), self.field(both, 1, "store")
        return result
