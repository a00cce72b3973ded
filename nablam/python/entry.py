"""The program that a call runs: the definitions that it reaches, between code that takes its arguments and gives
its result. That code is ordinary Nablam, so every pass treats it like the rest.

    f(3.0, 2)    runs    let () = let x1 = _take_float () in let x2 = _take_int () in _give_float (_callee x1 x2)
"""

from collections.abc import Callable, Sequence

from attrs import frozen

from nablam.frontends import terms
from nablam.frontends.derivatives import Derivative, chained
from nablam.frontends.terms import call, pack
from nablam.lang.core import Var
from nablam.lang.diagnostics import Source, Span
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.scope import TypeName
from nablam.lang.infer.typed import Typed
from nablam.lang.library import Library
from nablam.lang.parse import syntax as s
from nablam.lang.types import Type, uncurry
from nablam.python.crossing import Crossing
from nablam.python.signature import Signature

CALLEE = s.Name("_callee")


class Checked:
    """Items that have passed inference, each with its statements. Built-in ones count as library code."""

    def __init__(self, items: Sequence[s.Item]) -> None:
        self.library = Library()
        self.scope = self.library.scope()
        self.pairs: list[tuple[s.Item, list[s.Statement]]] = []
        self.add(items)
        self.library.solver.settle()

    def add(self, items: Sequence[s.Item]) -> None:
        self.pairs += zip(items, Inference(self.library.solver, self.scope).grouped(items), strict=True)

    def reached(self, kept: int | None) -> Typed:
        """The last item, those from the index `kept` on, and what they need. So no other `let () = …` runs."""
        written: list[s.Item] = []
        statements: list[s.Statement] = []
        needed: set[Var | None] = set()
        for index, (item, own) in reversed([*enumerate(self.pairs)]):
            runs, wanted = not written or (kept is not None and index >= kept), isinstance(item, s.Declaration)
            for statement in reversed(own):
                if runs or not needed.isdisjoint(s.defined(statement)):
                    needed, wanted = needed | {name.binder for name in s.names(statement)}, True
                    if isinstance(statement, s.Let) and item.span.source.builtin:
                        self.library.definitions |= dict.fromkeys(s.defined(statement), statement)
                    else:
                        statements.append(statement)
            written += [item] * wanted
        return Typed(written[::-1], statements[::-1], self.library)


def _derived(derivative: Derivative, f: Callable[[Sequence[s.Term]], s.Term], given: Sequence[s.Term]) -> s.Term:
    if blocks := derivative.blocks():
        return pack([chained(chain, f, _derived)(given) for chain in blocks])
    arguments, direction = derivative.split(given)
    own = {index: s.Name(f"_x{index + 1}") for index in derivative.chosen}
    body = f([own.get(index, argument) for index, argument in enumerate(arguments)])
    x = pack([arguments[index] for index in own])
    return call(derivative.name, terms.fun([pack([*own.values()])], body), x, *direction)


@frozen(eq=False)
class Callee:
    """A top-level name, and the derivatives to take of it, innermost first."""

    items: Sequence[s.Item]
    name: str
    derivatives: tuple[Derivative, ...] = ()
    kept: int | None = None  # The index from which items run even if nothing needs them.

    @property
    def span(self) -> Span:
        """A fault in the code around it is reported at its definition."""
        own = [name.span for name in s.written_names(*self.items) if name.name == self.name]
        return own[-1] if own else Span(Source("<call>", self.name), 0, len(self.name))

    def _define(self, checked: Checked, value: s.Term) -> None:
        checked.add([terms.located(terms.let(CALLEE, value), self.span)])

    def _check(self) -> Checked:
        """Afresh each time, because a call may decide a type that the file left open."""
        checked = Checked(self.items)
        self._define(checked, s.Name(self.name))
        scope = checked.scope  # The file may have hidden names of the library.
        scope.values, scope.modules, scope.opened = {CALLEE.name: scope.values[CALLEE.name]}, {}, {}
        for derivative in self.derivatives:
            count = len(uncurry(checked.library.solver.resolve(scope.values[CALLEE.name].variable.type))[0])
            names = [s.Name(f"x{index + 1}") for index in range(max(count, 1) + derivative.directions)]
            self._define(checked, terms.fun(names, _derived(derivative, lambda given: call(CALLEE, *given), names)))
        return checked

    def signature(self) -> Signature:
        checked = self._check()
        solver = checked.library.solver
        type_ = solver.resolve(checked.scope.values[CALLEE.name].variable.type)
        parameters, result = uncurry(type_)
        kinds = {name: solver.kinds[name] for name in solver.variables([type_])}
        return Signature(tuple(parameters), result, kinds, solver.variants, checked.scope.constructors)

    def program(self, types: Sequence[Type]) -> Typed:
        """`types` are those of the parameters and then of the result."""
        checked = self._check()
        variants = checked.library.solver.variants
        for name, variant in variants.items():  # The file may have hidden these too.
            checked.scope.types[name] = TypeName(variant.parameters, Type(name, tuple(map(Type, variant.parameters))))
        crossing, names = Crossing(variants), [s.Name(f"x{index + 1}") for index in range(len(types) - 1)]
        lets = [terms.let(name, crossing.take(type_)) for name, type_ in zip(names, types, strict=False)]
        result = s.Annotated(call(CALLEE, *names) if names else CALLEE, types[-1])
        main = terms.let(terms.NOTHING, terms.block(lets, crossing.give(result, types[-1])))
        functions = [s.Let(tuple(crossing.definitions), recursive=True)] if crossing.definitions else []
        checked.add([terms.located(item, self.span) for item in [*functions, main]])
        return checked.reached(self.kept)
