"""What a backward pass needs of its forward pass: which values it redoes, and which must be saved for it.

Each binding is redone at most once, by the backward pass of its own block, so the cost stays a constant multiple.
"""

from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Var
from nablam.passes.simplify.dead import sweep

_CHEAP = {"+", "-", "*", "/", "mod", "~-", "abs", "min", "max", "not", "=", "<>", "<", "<=", ">", ">=", "Array.length"}
_CHEAP |= {"+.", "-.", "*.", "/.", "~-.", "times", "abs_float", "min.", "max.", "float_of_int", "stop_gradient"}
READ_AGAIN, WRITE_AGAIN = c.Prim(".()", in_bounds=True), c.Prim(".()<-", in_bounds=True, purpose="adjoint")
LARGEST_REDONE = 24  # Bindings in a branch or a comprehension.


class Role(Enum):
    """What is known about a binding of the forward pass, beyond its operator."""

    STABLE = auto()  # It reads or makes an array, or reads a ref, that the call never writes.
    OPTIONAL = auto()  # It is pure and there for the backward pass. If the forward pass does not use it, it goes.
    SHADOW = auto()  # It is optional, and makes zeros.


class Residuals:
    """What is known about the bindings of forward passes."""

    def __init__(self) -> None:
        self.roles: dict[Atom, Role] = {}

    def having(self, role: Role, atom: Atom) -> Atom:
        self.roles[atom] = role
        return atom

    def trim(self, block: Block) -> Block:
        return sweep(block, lambda binding: self.roles.get(binding.target) in (Role.OPTIONAL, Role.SHADOW), deep=False)

    def cheap(self, binding: Binding) -> bool:
        operator, stable = binding.operator, self.roles.get(binding.target) is Role.STABLE
        if isinstance(operator, c.If) or (isinstance(operator, c.Generate) and stable):
            inner = [b for block in binding.blocks for b in block.bindings]
            return all(map(self.cheap, inner)) and c.size(*binding.blocks) <= LARGEST_REDONE
        if isinstance(operator, c.Prim):
            return stable or operator.name in _CHEAP
        return isinstance(operator, c.Field | c.MakeTuple)

    def complete(self, forward: Block, backward: Block, given: Collection[Var] | None) -> tuple[Block, list[Var]]:
        """The backward block with what it redoes, and the values that must be saved for it.

        It gets the `given` parameters of the forward block anyway. With None it is in that block's scope.
        """
        used = {binding.target for binding in self.trim(forward).bindings}
        # In scope, a part of a tuple is kept in place of the whole.
        redone = {b.target: b for b in forward.bindings if b.target not in used and not isinstance(b.operator, c.Field)}
        saved: dict[Var, None] = {}
        if given is not None:
            saved, redone = self.choose(forward, set(c.uses(backward)), given, used)
        bindings: list[Binding] = []

        def provide(needs: Iterator[Var]) -> None:
            for variable in needs:
                if binding := redone.pop(variable, None):
                    provide(_inputs(binding))
                    bindings.append(_again(binding))

        for binding in backward.bindings:
            provide(_inputs(binding))
            bindings.append(binding)
        return Block(backward.parameters, tuple(bindings), backward.result), list(saved)

    def choose(
        self, forward: Block, needed: set[Var], given: Collection[Var], used: Collection[Var]
    ) -> tuple[dict[Var, None], dict[Var, Binding]]:
        """A value is redone if that takes at most one more saved value, which other values may then share."""
        sources: dict[Var, Sequence[Var]] = {p: [p] for p in forward.parameters if p not in given}
        saved = {parameter: None for parameter in sources if parameter in needed}
        for binding in forward.bindings:
            target, operator = binding.target, binding.operator
            missing = list({s: None for v in _inputs(binding) for s in sources.get(v, ()) if s not in saved})
            # A whole is not saved for the sake of a part.
            most = 0 if isinstance(operator, c.Field) or operator in (c.Prim(".()"), c.Prim("Array.length")) else 1
            forced = operator == c.MakeTuple() or (self.roles.get(target) is Role.SHADOW and target not in used)
            sources[target] = missing if forced or (len(missing) <= most and self.cheap(binding)) else [target]
            if target in needed:
                saved |= dict.fromkeys(sources[target])
        return saved, {binding.target: binding for binding in forward.bindings if binding.target not in saved}


def _again(binding: Binding) -> Binding:
    blocks = tuple([evolve(block, bindings=tuple(map(_again, block.bindings))) for block in binding.blocks])
    return evolve(binding, operator=READ_AGAIN if binding.operator == READ_AGAIN else binding.operator, blocks=blocks)


def _inputs(binding: Binding) -> Iterator[Var]:
    yield from (argument for argument in binding.arguments if isinstance(argument, Var))
    yield from c.uses(*binding.blocks)
