"""The program that a call runs: the definitions that it reaches, between code that takes its arguments and gives
its result. That code is ordinary Nablam, so every pass treats it like the rest.

    f(3.0, 2)    runs    let () = let x1 = _take_float () in let x2 = _take_int () in _give_float (_callee x1 x2)
"""

from collections.abc import Sequence

from attrs import frozen

from nablam.frontends.derivatives import DIRECTIONS, derivative_call
from nablam.lang.core import Var
from nablam.lang.diagnostics import Source
from nablam.lang.infer.inference import Inference
from nablam.lang.infer.scope import Scope, TypeName
from nablam.lang.infer.typed import Typed
from nablam.lang.library import Library
from nablam.lang.names import Names
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.types import Type, Variants, stem_of, uncurry
from nablam.python.signature import Signature


class Checked:
    """Items that have passed inference. Those from a built-in source count as library code."""

    def __init__(self, items: Sequence[s.Item]) -> None:
        self.library = Library()
        self.scope = Scope(self.library.find)
        self.pairs: list[tuple[s.Item, s.Statement | None]] = []
        self.add(items)
        self.library.solver.settle()

    def add(self, items: Sequence[s.Item]) -> None:
        statements = iter(Inference(self.library.solver, self.scope).items(items))
        self.pairs += [(item, None if isinstance(item, s.TypeGroup) else next(statements)) for item in items]

    def generate(self, text: str) -> None:
        self.add([item for item in parse(Source("<call>", text)) if not isinstance(item, s.Use)])

    def reached(self, kept: int | None) -> Typed:
        """The last item, those from the index `kept` on, and what they need. So no other `let () = …` runs."""
        written: list[s.Item] = []
        statements: list[s.Statement] = []
        needed: set[Var | None] = set()
        for index, (item, statement) in reversed([*enumerate(self.pairs)]):
            defined = [v for b in statement.bindings for v in s.binders(b.pattern)] if type(statement) is s.Let else []
            if statement and written and (kept is None or index < kept) and needed.isdisjoint(defined):
                continue
            written.append(item)
            if statement:
                needed |= {node.binder for node in s.descendants(statement) if isinstance(node, s.Name)}
                if isinstance(statement, s.Let) and item.span.source.builtin:
                    self.library.definitions |= dict.fromkeys(defined, statement)
                else:
                    statements.append(statement)
        return Typed(written[::-1], statements[::-1], self.library)


@frozen(eq=False)
class Callee:
    """A top-level name, and the derivatives to take of it, innermost first."""

    items: Sequence[s.Item]
    name: str
    derivatives: tuple[str, ...] = ()
    kept: int | None = None  # The index from which items run even if nothing needs them.

    def _check(self) -> Checked:
        """Afresh each time, because a call may decide a type that the file left open."""
        checked = Checked(self.items)
        checked.generate(f"let _callee = {self.name}")
        scope = checked.scope
        scope.values = {"_callee": scope.values["_callee"]}  # The file may have hidden names of the library.
        for name in self.derivatives:
            count = len(uncurry(checked.library.solver.resolve(scope.values["_callee"].variable.type))[0])
            names = [f"x{index + 1}" for index in range(max(count, 1) + DIRECTIONS[name])]
            call = " ".join(["_callee _x", *names[1 + DIRECTIONS[name] :]])
            checked.generate(f"let _callee {' '.join(names)} = {derivative_call(name, call, names)}")
        return checked

    def signature(self) -> Signature:
        checked = self._check()
        solver = checked.library.solver
        type_ = solver.resolve(checked.scope.values["_callee"].variable.type)
        parameters, result = uncurry(type_)
        kinds = {name: solver.kinds[name] for name in solver.variables([type_])}
        return Signature(tuple(parameters), result, kinds, solver.variants, checked.scope.constructors)

    def program(self, types: Sequence[Type]) -> Typed:
        """`types` are those of the parameters and then of the result."""
        checked = self._check()
        variants = checked.library.solver.variants
        for name, variant in variants.items():  # The file may have hidden these too.
            checked.scope.types[name] = TypeName(variant.parameters, Type(name, tuple(map(Type, variant.parameters))))
        writer = _Writer(variants)
        lets = "".join(f"  let x{index + 1} = {writer.take(type_)} in\n" for index, type_ in enumerate(types[:-1]))
        call = "".join(["_callee", *[f" x{index + 1}" for index in range(len(types) - 1)]])
        main = f"let () =\n{lets}  {writer.give(f'({call})', types[-1])}"
        functions = "let rec " + "\nand ".join(writer.definitions) if writer.definitions else ""
        checked.generate(f"{functions}\n{main}")
        return checked.reached(self.kept)


class _Writer:
    """The code for the format of `values.py`, with a function for each variant type."""

    def __init__(self, variants: Variants) -> None:
        self.variants, self.names = variants, Names()
        self.functions: dict[tuple[str, Type], str] = {}
        self.definitions: list[str] = []

    def take(self, type_: Type) -> str:
        match type_:
            case ("int" | "float" | "string", _):
                return f"_take_{type_.name} ()"
            case ("bool", _):
                return "(_take_int () = 1)"
            case ("unit", _):
                return "()"
            case ("*", parts):
                return f"({', '.join(map(self.take, parts))})"
            case ("list", (item,)):
                return f"List.init (_take_int ()) (fun _ -> {self.take(item)})"
            case ("array", (item,)):
                return f"[|for _ < _take_int () -> {self.take(item)}|]"
        return f"{self.function('take', type_)} ()"

    def give(self, value: str, type_: Type) -> str:
        match type_:
            case ("int" | "float" | "string", _):
                return f"_give_{type_.name} {value}"
            case ("bool", _):
                return f"_give_int (if {value} then 1 else 0)"
            case ("unit", _):
                return f"(let () = {value} in ())"
            case ("*", parts):
                return f"(let {_fields(parts)} = {value} in {'; '.join(self.give_fields(parts))})"
            case ("list" | "array", (item,)):
                kind, each = type_.name.title(), self.give("y", item)
                return f"(let y = {value} in _give_int ({kind}.length y); {kind}.iter (fun y -> {each}) y)"
        return f"{self.function('give', type_)} {value}"

    def give_fields(self, types: Sequence[Type]) -> list[str]:
        return [self.give(f"y{index + 1}", type_) for index, type_ in enumerate(types)]

    def function(self, verb: str, type_: Type) -> str:
        if (verb, type_) not in self.functions:
            name = self.functions[verb, type_] = self.names.fresh(f"{verb}_{stem_of(type_)}")
            variant, arms = self.variants[type_.name], ""
            for tag, constructor in enumerate(variant.constructors):
                fields = variant.fields(type_, tag)
                if verb == "take":
                    made = f"({', '.join(map(self.take, fields))})" if fields else ""
                    arms += f"\n  | {tag if tag < len(variant.constructors) - 1 else '_'} -> {constructor.name} {made}"
                else:
                    steps = "; ".join([f"_give_int {tag}", *self.give_fields(fields)])
                    arms += f"\n  | {constructor.name} {_fields(fields)} -> {steps}"
            head = f"() : {type_} = match _take_int ()" if verb == "take" else f"(y : {type_}) : unit = match y"
            self.definitions.append(f"{name} {head} with{arms}")
        return self.functions[verb, type_]


def _fields(types: Sequence[Type]) -> str:
    return f"({', '.join(f'y{index + 1}' for index in range(len(types)))})" if types else ""
