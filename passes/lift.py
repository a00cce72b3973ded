"""Lambda lifting: move every function to the top level.

Leaves no local function; what a function captured becomes its leading parameters.

    fun x -> a * x    becomes    scale a    where    let scale a x = a * x
"""

from nablam.lang.core import NOTHING, Atom, Binding, Block, Call, Closure, Define, Function, Program, Var, prune
from nablam.lang.graphs import components
from nablam.lang.rewrite import Rewriter


def lift_lambdas(program: Program) -> Program:
    lifter = _Lifter(captures(program))
    lifted = lifter.program(program)
    return prune(Program(program.variants, lifter.lifted | lifted.functions, lifted.main))


def captures(program: Program) -> dict[Function, list[Var]]:
    """What each local function needs from around it: what it uses, and what the functions that it mentions need."""
    depth: dict[Var, int] = {}  # How many local functions are around the binder.
    level: dict[Function, int] = {}
    needs: dict[Function, set[Var]] = {}
    mentions: dict[Function, list[Function]] = {}

    def visit(block: Block, owner: Function | None) -> None:
        own = level[owner] if owner else 0
        depth.update(dict.fromkeys(block.parameters, own))
        used = [block.result]
        for binding in block.bindings:
            operator, depth[binding.target] = binding.operator, own
            used += binding.arguments
            if isinstance(operator, Define):
                for function, body in zip(operator.functions, binding.blocks, strict=True):
                    level[function], needs[function], mentions[function] = own + 1, set(), []
                    visit(body, function)
                continue
            if owner and isinstance(operator, Call | Closure):
                mentions[owner].append(operator.function)
            for inner in binding.blocks:
                visit(inner, owner)
        if owner:
            needs[owner].update(atom for atom in used if isinstance(atom, Var) and depth[atom] < own)

    for body in program.bodies:
        visit(body, None)
    for component in components(mentions):
        total = -1
        while total != (total := sum(len(needs[function]) for function in component)):
            for function in component:
                for other in mentions[function]:
                    needs[function].update([v for v in needs.get(other, ()) if depth[v] < level[function]])
    order = {variable: position for position, variable in enumerate(depth)}
    return {function: sorted(needed, key=order.__getitem__) for function, needed in needs.items()}


class _Lifter(Rewriter):
    def __init__(self, captured: dict[Function, list[Var]]) -> None:
        super().__init__()
        self.captured = captured
        self.lifted: dict[Function, Block] = {}

    def binding(self, binding: Binding) -> Atom:
        match binding.operator:
            case Define(functions):
                for f in functions:
                    parameters = (*[variable.type for variable in self.captured[f]], *f.parameters)
                    self.functions[f] = Function(f.name, parameters, f.result, f.span, f.origin)
                for f, body in zip(functions, binding.blocks, strict=True):
                    outer = {variable: self.atom(variable) for variable in self.captured[f]}
                    closed = Block((*self.captured[f], *body.parameters), body.bindings, body.result)
                    self.lifted[self.functions[f]] = self.block(closed)
                    self.atoms |= outer
                return NOTHING
            case Call(function) | Closure(function) if function in self.captured:
                arguments = [self.atom(atom) for atom in (*self.captured[function], *binding.arguments)]
                operator = type(binding.operator)(self.functions[function])
                return self.emit(operator, arguments, binding.target.type, name=binding.target.name)
        return super().binding(binding)
