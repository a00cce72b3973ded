"""Python expressions as Nablam text. Both languages evaluate from left to right."""

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

from nablam.frontends.derivatives import DIRECTIONS, derivative_call
from nablam.frontends.subset import operators as o
from nablam.frontends.subset import types as t
from nablam.frontends.subset.definition import MISSING, Definition, Located, Target
from nablam.frontends.subset.types import Code, Level, Types, Unknown, call, constant, convert
from nablam.frontends.subset.variables import Refused, Variable
from nablam.frontends.text import plain_name
from nablam.lang.diagnostics import Error
from nablam.lang.names import Names
from nablam.lang.types import BOOL, FLOAT, INT, UNIT, Type, array_of

T = TypeVar("T")
Callee = Callable[[Sequence[Code]], Code]


class Problem(NamedTuple):
    """What stopped the translation of a statement. `certain` is false where only a type was missing."""

    error: Error
    certain: bool


class Iteration(NamedTuple):
    """What a `for` goes over: `let`s to put first, the number of turns, and the item for an index."""

    setup: list[str]
    turns: Code
    item: Callable[[Code], Code]


def within(lets: Sequence[str], code: Code) -> Code:
    return Code(" ".join([*lets, code.text]), code.type, Level.LOOSE) if lets else code


def derived(name: str, inner: Callee, arguments: Sequence[Code]) -> Code:
    count = 1 + DIRECTIONS[name]
    if len(arguments) < count:
        raise Refused(f"what `{name}` returns takes at least {count} argument{'s' * (count > 1)}")
    if not all(code.is_fixed for code in arguments[1:]):  # They are evaluated once, outside the derivative.
        names = [Code(f"_{name}{index}", code.type) for index, code in enumerate(arguments)]
        return within(
            [f"let {t.tuple_code(names).text} = {t.tuple_code(arguments).text} in"], derived(name, inner, names)
        )
    x, *direction = own = [t.floats(code) for code in arguments[:count]]
    y = t.floats(inner([Code("_x", x.type), *arguments[count:]]))
    needs = [(y, FLOAT, "result")] if name in ("grad", "value_and_grad", "hessian", "hvp") else []
    needs += [(x, FLOAT, "input")] * (name == "diff")
    for code, type_, what in [*needs, *[(v, (y if name == "vjp" else x).type, "direction") for v in direction]]:
        if code.type != type_:
            raise Refused(f"for `{name}`, the {what} must be {t.describe(type_)}, not {t.describe(code.type)}")
    parts = {"diff": [y], "jvp": [y, y], "vjp": [y, x], "value_and_grad": [y, x]}.get(name, [x])
    type_ = t.tuple_code(parts).type if len(parts) > 1 else parts[0].type
    text = derivative_call(name, y.text, [code.at(Level.ATOM) for code in own])
    return Code(text, array_of(array_of(FLOAT)) if name in ("jacobian", "hessian") else type_, Level.CALL)


class Expressions(ABC):
    """Translates one definition at one choice of types, which `key` names."""

    def __init__(self, definition: Definition, key: Hashable, types: Types, names: Names) -> None:
        self.definition, self.key, self.types, self.names = definition, key, types, names
        self.variables = definition.variables.of
        self.spelling: dict[Variable, str] = {}
        self.natural: set[Variable] = set()
        self.problems: list[Problem] = []
        self.assumed: dict[tuple[str, ...], Any] = {}  # The values that were read from outside.

    @abstractmethod
    def call_definition(self, definition: Definition, site: ast.AST, arguments: Sequence[Code]) -> Code: ...

    @contextmanager
    def located(self, node: Located) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise self.definition.error("type", refusal, node) from None

    def attempt(self, node: Located, translate: Callable[[], T], otherwise: T) -> T:
        """A problem counts only if it is still there when the types have stopped growing."""
        try:
            with self.located(node):
                return translate()
        except Error as error:
            self.problems.append(Problem(error, True))
        except Unknown:
            error_ = self.definition.error("type", Refused("this has no type, since what it calls never returns"), node)
            self.problems.append(Problem(error_, False))
        return otherwise

    def name(self, variable: Variable) -> str:
        if variable not in self.spelling:
            self.spelling[variable] = self.names.fresh(plain_name(variable.name))
        return self.spelling[variable]

    def named(self, code: Code, lets: list[str], stem: str) -> Code:
        """`code`, evaluated once, at the end of `lets`."""
        if code.is_fixed:
            return code
        name = self.names.fresh(stem)
        lets.append(f"let {name} = {code.text} in")
        return Code(name, code.type, natural=code.natural)

    def declarations(self, owner: ast.AST) -> list[str]:
        early = [v for v in dict.fromkeys(self.variables.values()) if v.owner is owner and v.mutable and not v.first]
        return [
            f"let {self.name(v)} = ref {t.placeholder(self.types.known.get((self.key, v), UNIT))} in" for v in early
        ]

    def assign(self, target: ast.AST, code: Code) -> list[str]:
        """Lines that end in `in` or `;`."""
        lines: list[str] = []
        match target:
            case ast.Tuple(items) | ast.List(items):
                if code.type.name == "*" and len(code.type.arguments) == len(items):
                    parts = [Code(self.names.fresh("part"), type_) for type_ in code.type.arguments]
                    lines.append(f"let {t.tuple_code(parts).text} = {code.text} in")
                elif code.type.name == "array":
                    whole = self.named(call(f"unpacked {len(items)}", code.type, code), lines, "items")
                    parts = [self.named(self.item(whole, constant(i)), lines, "part") for i in range(len(items))]
                else:
                    raise Refused(f"{t.describe(code.type)} cannot be unpacked into {len(items)} values")
                return lines + [line for pair in zip(items, parts, strict=True) for line in self.assign(*pair)]
            case ast.Subscript():
                code = self.named(code, lines, "value")  # Python evaluates the value before the place.
                return [*lines, self.store(*self.place(target), code)]
        variable = self.variables[target]
        name, code = self.name(variable), convert(code, self.types.widen((self.key, variable), code.type))
        if not variable.mutable:
            self.natural |= {variable} if code.natural else set()
            return [] if code.text == name else [f"let {name} = {code.text} in"]
        made = f"let {name} = ref {code.at(Level.ATOM)} in"
        return [made if variable.first is target else f"{name} := {code.at(Level.COMPARISON)};"]

    def place(self, node: ast.Subscript) -> tuple[Code, Code]:
        """The array or tuple, and the last index."""
        whole = self.expression(node.value)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else []
        *indices, last = map(self.expression, parts or [node.slice])
        return reduce(self.item, indices, whole), last

    def item(self, whole: Code, index: Code) -> Code:
        if whole.type.name != "*":
            type_, index = o.item_type(whole), o.integer(index)
            if index.natural:
                return Code(f"{whole.at(Level.ATOM)}.({index.text})", type_)
            return call("item", type_, whole, index)
        count = len(whole.type.arguments)
        if not isinstance(index.value, int) or not -count <= index.value < count:
            raise Refused(f"an index of this tuple must be a literal from {-count} to {count - 1}")
        pattern = ", ".join("_0" if i == index.value % count else "_" for i in range(count))
        return Code(f"let ({pattern}) = {whole.text} in _0", whole.type.arguments[index.value], Level.LOOSE)

    def store(self, array: Code, index: Code, value: Code) -> str:
        type_ = o.item_type(array)
        if type_.name == "array":
            raise Refused("a list shares an assigned row and NumPy copies it", "assign its items")
        if t.held(self.types.join(type_, value.type)) != t.held(type_):
            hint = "make the array of floats from the start, as in `[0.0] * n`"
            raise Refused(f"{t.describe(value.type)} cannot be stored in {t.describe(array.type)}", hint)
        if o.integer(index).natural:
            return f"{self.item(array, index).text} <- {convert(value, type_).at(Level.COMPARISON)};"
        return f"{call('set_item', UNIT, array, index, convert(value, type_)).text};"

    def outside(self, node: ast.expr) -> Any:
        """The value of a name such as `math.pi` that is not the function's own, or else `MISSING`."""
        path, root = list[str](), node
        while isinstance(root, ast.Attribute):
            path, root = [root.attr, *path], root.value
        if not isinstance(root, ast.Name) or root in self.variables:
            return MISSING
        value = self.assumed[root.id, *path] = self.definition.lookup([root.id, *path])
        if value is MISSING:
            raise Refused(
                f"`{ast.unparse(node)}` is not defined", "only a module's attributes can be read" * bool(path)
            )
        return value

    def expression(self, node: ast.expr) -> Code:
        with self.located(node):
            return self._expression(node)

    def _expression(self, node: ast.expr) -> Code:
        if (value := self.outside(node)) is not MISSING:
            return self.as_value(node) if callable(value) else constant(value)
        match node:
            case ast.Constant(value):
                return constant(value)
            case ast.Name():
                variable = self.variables[node]
                text = f"{'!' * variable.mutable}{self.name(variable)}"
                return Code(text, self.types[self.key, variable], natural=variable in self.natural)
            case ast.Tuple(items):
                return t.tuple_code([self.expression(item) for item in items])
            case ast.List(items):
                codes = self.alike([self.expression(item) for item in items])
                text = "; ".join(code.at(Level.COMPARISON) for code in codes)
                return Code(f"[|{text}|]", array_of(codes[0].type if codes else FLOAT))
            case ast.ListComp():
                return self.comprehension(node)
            case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(0 | 1 as axis)):
                whole = self.expression(array)
                return o.FUNCTIONS[len](self.item(whole, constant(0)) if axis else whole)
            case ast.Subscript():
                return self.item(*self.place(node))
            case ast.BinOp(ast.List([item]), ast.Mult(), count):
                lets: list[str] = []
                first = self.named(self.expression(item), lets, "first")
                size = call("max 0", INT, o.integer(self.expression(count)))
                return within(lets, call("Array.make", array_of(first.type), size, first))
            case ast.BinOp(left, operator, right):
                return self.arithmetic(self.expression(left), operator, right)
            case ast.UnaryOp(ast.Not(), operand):
                return call("not", BOOL, self.condition(operand))
            case ast.UnaryOp(operator, operand):
                return (o.negate if isinstance(operator, ast.USub) else o.number)(self.expression(operand))
            case ast.BoolOp():
                return self.connective(node, self.boolean)
            case ast.Compare(left, operators, others):
                return self.chain(self.expression(left), operators, others)
            case ast.IfExp():
                return self.choice(node)
            case ast.Lambda():
                return self.function(node, lambda label: [self.returned(label, self.expression(node.body)).text], " ")
            case ast.Call() if self.derivative_of(node):
                return self.as_value(node)
            case ast.Call(ast.Attribute(array, "copy") as method, []) if self.outside(method) is MISSING:
                return o.copy(self.expression(array))
            case ast.Call(function, arguments):
                lets = []
                callee = self.callee(function, lets)
                return within(lets, callee([self.argument(node, argument) for argument in arguments]))
            case ast.Attribute(_, attribute):
                raise Refused(f"the attribute `{attribute}` is outside the subset of Python that Nablam translates")
        raise Refused("a generator can only be the argument of `sum`, `min` or `max`")

    def argument(self, around: ast.Call, node: ast.expr) -> Code:
        """A generator that is used up at once may as well be a list."""
        consumer = self.outside(around.func) if len(around.args) == 1 else MISSING
        if isinstance(node, ast.GeneratorExp | ast.ListComp) and any(consumer is each for each in (sum, min, max)):
            return self.attempt(node, lambda: self.comprehension(node), Code("", array_of(INT)))
        return self.expression(node)

    def arithmetic(self, left: Code, operator: ast.operator, node: ast.expr) -> Code:
        right = self.expression(node)
        if isinstance(operator, ast.Pow) and left.type == right.type == INT:
            negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
            left = convert(left, t.NUMBER) if negated or (right.value or 0) < 0 else left
        return o.arithmetic(operator, left, right)

    def alike(self, codes: Sequence[Code]) -> list[Code]:
        types = dict.fromkeys(code.type for code in codes)
        return [convert(code, reduce(self.types.join, types)) for code in codes]

    def condition(self, node: ast.expr) -> Code:
        with self.located(node):
            return (
                self.connective(node, self.condition)
                if isinstance(node, ast.BoolOp)
                else o.truth(self.expression(node))
            )

    def boolean(self, node: ast.expr) -> Code:
        if (code := self.expression(node)).type != BOOL:
            raise Refused(f"outside a condition, `and` and `or` take bools, not {t.describe(code.type)}")
        return code

    def connective(self, node: ast.BoolOp, operand: Callable[[ast.expr], Code]) -> Code:
        codes = [self.attempt(value, partial(operand, value), constant(True)) for value in node.values]
        text = (" && " if isinstance(node.op, ast.And) else " || ").join(c.at(Level.COMPARISON) for c in codes)
        return Code(text, BOOL, Level.LOOSE)

    def chain(self, left: Code, operators: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Code:
        if len(operators) == 1:
            return o.compare(operators[0], left, self.expression(others[0]))
        lets: list[str] = []
        left, middle = self.named(left, lets, "left"), self.named(self.expression(others[0]), lets, "middle")
        first, rest = o.compare(operators[0], left, middle), self.chain(middle, operators[1:], others[1:])
        return within(lets, Code(f"{first.text} && {rest.at(Level.COMPARISON)}", BOOL, Level.LOOSE))

    def choice(self, node: ast.IfExp) -> Code:
        """One branch gives the type while the other, a recursive call, has none yet."""
        test = self.condition(node.test)
        branches = [self.attempt(b, partial(self.expression, b), None) for b in (node.body, node.orelse)]
        if not (known := self.alike([code for code in branches if code])):
            raise Unknown
        then, otherwise = known[0].at(Level.COMPARISON), known[-1].at(Level.COMPARISON)
        return Code(f"if {test.text} then {then} else {otherwise}", known[0].type, Level.LOOSE)

    def iteration(self, node: ast.expr) -> Iteration:
        lets: list[str] = []
        if not (isinstance(node, ast.Call) and self.outside(node.func) is range and 1 <= len(node.args) <= 3):
            array = self.named(self.expression(node), lets, "items")
            return Iteration(lets, o.FUNCTIONS[len](array), partial(self.item, array))
        bounds = [o.integer(self.expression(argument)) for argument in node.args]
        if len(bounds) == 1:
            return Iteration(lets, bounds[0] if bounds[0].natural else call("max 0", INT, bounds[0]), lambda i: i)
        start, stop, step = [
            self.named(*pair)
            for pair in zip([*bounds, constant(1)], [lets] * 3, ["start", "stop", "step"], strict=False)
        ]
        stride, natural = "" if step.value == 1 else f" * {step.text}", start.natural and step.natural
        turns = call("range_length", INT, start, stop, step)
        return Iteration(
            lets, turns, lambda i: Code(f"{start.text} + {i.text}{stride}", INT, Level.SUM, natural=natural)
        )

    def turn(self, target: ast.expr, iteration: Iteration) -> tuple[str, list[str]]:
        """The name of a loop's index, and the lines that assign its target."""
        direct = isinstance(target, ast.Name) and iteration.item(Code("_", INT)).text == "_"
        own = self.variables[target] if direct else None
        index = self.name(own) if own and not own.mutable else self.names.fresh("index")
        return index, self.assign(target, iteration.item(Code(index, INT, natural=True)))

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Code:
        iteration = self.iteration(node.generators[0].iter)
        index, lines = self.turn(node.generators[0].target, iteration)
        item = within(lines, self.expression(node.elt))
        array = Code(f"[|for {index} < {iteration.turns.text} -> {item.text}|]", array_of(item.type))
        return within([*iteration.setup, *self.declarations(node)], array)

    def derivative_of(self, node: ast.expr) -> str:
        """For `nablam.grad(f)`, the name `grad`."""
        value = self.outside(node.func) if isinstance(node, ast.Call) and len(node.args) == 1 else None
        ours = inspect.isfunction(value) and value.__module__ == "nablam" and value.__name__ in DIRECTIONS
        return value.__name__ if value and ours else ""

    def callee(self, node: ast.expr, lets: list[str]) -> Callee:
        """How to call `node`. What must be evaluated before the arguments goes into `lets`."""
        if isinstance(node, ast.Call) and (name := self.derivative_of(node)):
            return partial(derived, name, self.callee(node.args[0], lets))
        if (value := self.outside(node)) is MISSING:
            return partial(self.apply, self.named(self.expression(node), lets, "f"))
        if isinstance(target := getattr(value, "_target", None), Target):
            return self.call_target(target, node)
        if not isinstance(value, Hashable) or value not in o.FUNCTIONS:
            hint = "decorate it with `@nablam.function`" if inspect.isfunction(value) else ""
            raise Refused(f"`{ast.unparse(node)}` is not a function that Nablam translates", hint)

        def built_in(arguments: Sequence[Code]) -> Code:
            try:
                inspect.signature(o.FUNCTIONS[value]).bind(*arguments)
            except TypeError:
                raise Refused(f"`{ast.unparse(node)}` is not translated with {len(arguments)} arguments") from None
            return o.FUNCTIONS[value](*arguments)

        return built_in

    def call_target(self, target: Target, site: ast.AST) -> Callee:
        callee: Callee = partial(self.call_definition, target.definition, site)
        for name in target.derivatives:
            callee = partial(derived, name, callee)
        return callee

    def apply(self, function: Code, arguments: Sequence[Code]) -> Code:
        if not t.is_function(function.type):
            raise Refused(f"this calls {t.describe(function.type)}")
        given = Type("parameters", tuple([argument.type for argument in arguments]))
        wanted = self.types.widen_function(function.type, "parameters", given).arguments
        return call(function.text, self.types[function.type, "result"], *map(convert, arguments, wanted))

    def returned(self, label: Type, code: Code) -> Code:
        return convert(code, self.types.widen_function(label, "result", code.type))

    def as_value(self, node: ast.expr) -> Code:
        """A function from outside, or a derivative, as a lambda of the types that it is called with."""
        label, lets = self.types.label((self.key, node)), list[str]()
        callee = self.callee(node, lets)
        if (label, "parameters") not in self.types.known:
            return within(lets, Code(t.placeholder(label), label))
        names = [Code(self.names.fresh("x"), type_) for type_ in self.types[label, "parameters"].arguments]
        body = self.attempt(node, lambda: self.returned(label, callee(names)).text, "")
        return within(lets, Code(f"({call('fun', UNIT, *names).text} -> {body})", label))

    def function(self, node: ast.Lambda | ast.FunctionDef, body: Callable[[Type], list[str]], joint: str) -> Code:
        """An inner function, which has one type however often it is called."""
        label, parameters = self.types.label((self.key, node)), [*node.args.posonlyargs, *node.args.args]
        if (label, "parameters") not in self.types.known:
            return Code(t.placeholder(label), label)
        types = self.types[label, "parameters"].arguments
        if len(types) != len(parameters):
            raise Refused(f"this function takes {len(parameters)} arguments, but is called with {len(types)}")
        names, lines = self.parameters(node, types)
        lines += self.attempt(node, lambda: body(label), [])
        return Code(joint.join([f"({call('fun', UNIT, *names).text} ->", *lines]) + ")", label)

    def parameters(self, node: ast.Lambda | ast.FunctionDef, types: Sequence[Type]) -> tuple[list[Code], list[str]]:
        """Their names, and the lines that start the body."""
        nodes = [*node.args.posonlyargs, *node.args.args]
        names = [Code(self.name(self.variables[p]), type_) for p, type_ in zip(nodes, types, strict=True)]
        lines = [line for pair in zip(nodes, names, strict=True) for line in self.assign(*pair)]
        return names, lines + self.declarations(node)
