"""Random programs that are well typed and that end. Each favours a few forms, so that those meet each other."""

import re

from attrs import evolve
from hypothesis import strategies

from tests.fuzz.arrays import Arrays
from tests.fuzz.control import Control
from tests.fuzz.derivatives import INEXACT, Derivatives
from tests.fuzz.terms import BOOL, CALLS, CELLS, FLOAT, UNIT, Call, Program, Type, code
from tests.fuzz.values import FUNCTION, LIST, UNARY, VECTOR, Scope

LIBRARY = (
    ("dot $ $", VECTOR, VECTOR),
    ("logsumexp $", VECTOR),
    ("sum (matvec $ $)", Type("array", (VECTOR,), 2), VECTOR),
    ("(axpy $ $ $).(1)", FLOAT, VECTOR, VECTOR),
    ("sum (flatten (map_floats $ $))", FUNCTION, Type("tree", (FLOAT,))),
    ("snd (unflatten (0.0, 0.0) $)", VECTOR),
    ("List.hd (List.rev (List.map $ $))", FUNCTION, LIST),
    ("(Array.append (Array.of_list $) $).(1)", LIST, VECTOR),
    ("iterate 2 $ $", FUNCTION, FLOAT),
    ("checkpointed_iterate 2 $ $", FUNCTION, FLOAT),
    ("let m = $ in (matmul (transpose m) m).(0).(1)", Type("array", (VECTOR,), 2)),
    ("norm (Array.append (Array.sub $ 1 1) [|1.0|])", VECTOR),
    (
        "List.fold_right (fun v s -> v * cos s) (Array.to_list $ @ List.filter (fun v -> v > 0.0137) $) 0.3",
        VECTOR,
        LIST,
    ),
    ("let m = Array.make_matrix 2 2 $ in Array.iteri (fun i v -> m.(i).(1) <- v) $; dot m.(0) m.(1)", FLOAT, VECTOR),
    ("let a = Array.make (Array.length Sys.argv - 1) $ in sum (Array.map sin a) + $", FLOAT, FLOAT),
    ("let twice f v = f (f v) in fst (twice (fun (a, b) -> (b, a * b)) (twice $ $, $))", FUNCTION, FLOAT, FLOAT),
    ("match $, $ with (a, b) when [a] < [b + 0.0173] -> a * b | (a, _) -> sin a", FLOAT, FLOAT),
)
# These have rules of their own, and may go to a BLAS. `m` is positive definite.
MATRICES = (
    "(solve m v).(0)",
    "logdet m * v.(0)",
    "(cholesky m).(1).(0) * v.(1)",
    "(matmul m [|v; m.(1)|]).(0).(1)",
    "(reverse_jacobian (fun v -> Array.map sin (matvec m v)) v).(1).(0)",
)


def generate(random, plain=False, kernel=False):
    """A `plain` program has no derivative and no continuation, so OCaml can run it. A `kernel` is only array loops."""
    generator = Generator(random, plain)
    return generator.kernel() if kernel else generator.program()


def programs():
    return strategies.builds(generate, strategies.randoms(note_method_calls=False))


class Generator(Control, Arrays, Derivatives):
    """A form is a method that takes a type, a scope and a size."""

    def __init__(self, random, plain):
        super().__init__(random)
        self.plain, self.deepest = plain, 1 if plain else self.pick(1, 1, 1, 1, 1, 1, 2, 2, 2, 3)
        self.opacity = self.pick(0, 0, 10, 25)
        special = [self.for_loop, self.while_loop, self.tail_recursion, self.recursion, self.mutual_recursion]
        special += [self.alias, self.array_loops, self.array_loops, self.fill, self.let, self.sequence]
        special += [self.registers, self.curried, self.library, self.library, self.local_functions, self.counted]
        special += [self.handler, self.handler, self.handler, self.carrying_loop]
        steering = [self.reset, self.answer, self.custom_rule, self.forward_rule, self.checkpoint, self.model]
        special += [self.comparison] * 2 if plain else steering
        favoured = [self.pick(*special) for _ in range(3)]
        self.forms = [self.arithmetic, self.let, self.let, self.sequence, self.branch] * 3 + special + favoured * 4
        self.forms += [self.stop_gradient] * (self.chance(25) and not plain)

    def program(self):
        scope, state = Scope(), []
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            variable = self.variable(self.type(lambda each: each.has("->", *CELLS)), "s")
            state.append((variable, self.term(variable.type, scope, 0)))
            scope = scope.bind(variable)
        modes = [self.pick("vjp", "vjp", "vjp", "vjp", "pullback", "jvp", "jvp", "derivatives")]
        if state and self.deepest < 3 and self.chance(40):
            modes.insert(self.pick(0, 1), self.pick("vjp", "jvp", "plain"))
        takes, gives = self.signature("derivatives" in modes)
        if self.plain:
            modes, gives = ["plain"] * len(modes), FLOAT
        size = self.random.randint(2, (7, 4, 2)[self.deepest - 1])
        handled = ("Out",) * self.chance(10)
        f = self.differentiated(takes, gives, evolve(scope, in_series="derivatives" in modes, handled=handled), size)
        calls = f"(try {CALLS} with Out v -> print v)" if handled else CALLS
        left = [code(UNIT, "print $", self.take(v, FLOAT, scope, 0)) for v, _ in state if v.type.offers(FLOAT)]
        body = code(UNIT, f"let f = $ in {calls}{'; $' * len(left)}", f, *left)
        for variable, value in reversed(state):
            body = code(UNIT, f"let {variable.text} = $ in $", value, body)
        return Program(body, tuple(self.call(mode, takes, gives, bool(state)) for mode in modes))

    def kernel(self):
        x, self.deepest, self.opacity = self.variable(self.pick(FLOAT, FLOAT, VECTOR), "x"), 1, 0
        body = self.array_loops(FLOAT, Scope(depth=1).bind(x), 0)
        mode = "plain" if self.plain else self.pick("vjp", "vjp", "vjp", "grad", "grad", "pullback", "jvp")
        f = code(Type("->", (x.type, FLOAT)), f"fun ({x.text} : {x.type}) -> $", body)
        if not self.plain and self.chance(10):
            f = code(f.type, "fun x -> sum (flatten (grad $ x))", f).tagged("depth 2")
        return Program(code(UNIT, f"let f = $ in {CALLS}", f), (self.call(mode, x.type, FLOAT, False),))

    def call(self, mode, takes, gives, repeats):
        how = {
            "vjp": "vjp f {x} {d_y}",
            "grad": "snd (vjp f {x} {d_y})",  # With the value unused, other loops meet.
            "pullback": "let y, back = pullback f {x} in let first = back {d_y} in (y, first, back {d_y})",
            "jvp": "jvp f {x} {d_x}",
            "derivatives": "derivatives f {x} 3",
            "plain": "f {x}",
        }
        how = f"for _ = 1 to 2 do print ({how[mode]}) done" if repeats and self.chance(60) else f"print ({how[mode]})"
        x = self.literal(takes, self.constant).show()
        d_x = re.sub(r"\d\.\d+", lambda _: self.constant().text.lstrip("-"), x)
        return Call(how, x, d_x, self.literal(gives, self.constant).show())

    def signature(self, scalar):
        takes = FLOAT if scalar or self.chance(30) else self.type(lambda each: each.is_data)
        return takes, FLOAT if scalar or self.chance(70) else self.type(lambda each: each.is_fixed, 1)

    def term(self, type_, scope, size):
        if size <= 0:
            found = self.leaf(type_, scope, size)
        elif scope.answer and self.chance(35):
            found = self.shift(type_, scope, size - 1)
        elif scope.handled and self.chance(25):
            found = self.throw(type_, scope, size - 1)
        elif type_ == FLOAT and scope.depth and scope.depth < self.deepest and self.chance(15):
            found = self.derivative(type_, scope, size - 1)
        elif type_ == UNIT:
            found = self.statement(scope, size - 1)
        elif type_ != FLOAT and self.chance(50):
            found = self.build(type_, scope, size - 1)
        else:
            found = self.pick(*self.forms)(type_, scope, size - 1)
        if type_ != UNIT and size >= 0 and self.chance(self.opacity):
            found = code(type_, "opaque 1 $", found)
        same = [variable for variable, _ in scope.variables if variable.type == type_]
        constants = {FLOAT: [code(FLOAT, "0.5")], UNIT: [code(UNIT, "()")]}.get(type_, [])
        return evolve(found, simpler=(*same[:1], *same[-1:], *constants))

    def statement(self, scope, size):
        if not scope.quiet and self.chance(10):
            return code(UNIT, "print $", self.term(FLOAT, scope, size))
        if not scope.quiet and self.chance(2):
            return code(UNIT, self.pick("assert $", "[|()|].(if $ then 0 else 1)"), self.condition(scope))
        if self.chance(20):
            return self.pick(self.branch, self.sequence, self.let, self.handler)(UNIT, scope, size)
        if self.chance(30):
            i = self.name("i")
            return code(UNIT, f"for {i} = {self.bounds(scope)} do $ done", self.leaf(UNIT, scope.counting(i), size))
        return self.leaf(UNIT, scope, size)

    def arithmetic(self, type_, scope, size):
        if type_ != FLOAT:
            return self.build(type_, scope, size)
        if self.chance(30):
            return code(FLOAT, self.pick(*UNARY), self.term(FLOAT, scope, size))
        return self.mix(*[self.term(FLOAT, scope, share) for share in self.split(size, 2)])

    def stop_gradient(self, type_, scope, size):
        inner = self.term(type_, scope, size)
        return code(type_, "stop_gradient $", inner).tagged(INEXACT) if type_.is_data else inner

    def let(self, type_, scope, size):
        v, (first, second, third) = self.variable(self.type()), self.split(size, 3)
        value, rest = self.term(v.type, scope, first), self.using(v, type_, scope, third)
        if v.type.offers(UNIT) and self.chance(70):
            rest = code(type_, "$; $", self.take(v, UNIT, scope.bind(v), second), rest)
        return code(type_, f"let {v.text} = $ in $", value, rest)

    def sequence(self, type_, scope, size):
        if not any(variable.type.offers(UNIT) for variable, _ in scope.variables):
            return self.let(type_, scope, size)
        first, second = self.split(size, 2)
        return code(type_, "$; $", self.term(UNIT, scope, first + 1), self.term(type_, scope, second))

    def branch(self, type_, scope, size):
        arms = [self.term(type_, scope, share) for share in self.split(size, 2)]
        return code(type_, "if $ then $ else $", self.condition(scope), *arms)

    def comparison(self, type_, scope, size):
        """Of two values of data. Rounding could break a tie, so only programs with no derivative have it."""
        compared = self.type(lambda each: each.is_data)
        test = code(
            BOOL,
            self.pick("$ < $", "$ = $", "$ >= $", "compare $ $ > 0"),
            *[self.term(compared, scope, 0) for _ in "ab"],
        )
        return code(
            type_, "if $ then $ else $", test, *[self.term(type_, scope, share) for share in self.split(size, 2)]
        )

    def library(self, type_, scope, size):
        if type_ != FLOAT:
            return self.build(type_, scope, size)
        text, *types = self.pick(*LIBRARY)
        if not (self.plain or scope.in_series or scope.quiet) and self.chance(12):
            text = "let a = sin $ and v = $ in let m = [|[|2.0 + a; 0.5 * a|]; [|0.5 * a; 3.0|]|] in "
            text, types = text + self.pick(*MATRICES[: 4 + (scope.depth < self.deepest)]), (FLOAT, VECTOR)
        return code(FLOAT, text, *map(self.term, types, [scope] * 3, self.split(size, len(types))))

    def curried(self, type_, scope, size):
        """A function of two arguments, called with both and with one."""
        p, x, g = (
            self.variable(self.type(lambda each: not each.stores_closure), "p"),
            self.variable(FLOAT),
            self.name("g"),
        )
        (first, second), inside = self.split(size, 2), scope.only(lambda each: not each.stores_closure)
        body = self.mix(x, self.using(p, FLOAT, inside.bind(x), first))
        h, y = self.variable(FUNCTION, "h"), self.variable(FLOAT)
        text = f"let {g} ({p.text} : {p.type}) {self.pick('{} =', '= fun {} ->').format(x.text)} $ in "
        text += f"let {h.text} = {g} $ in let {y.text} = {g} $ ({h.text} $) in $"
        arguments = [self.term(each, scope, 0) for each in (p.type, p.type, FLOAT)]
        return code(type_, text, body.tagged("closure"), *arguments, self.using(y, type_, scope.bind(h), second))

    def local_functions(self, type_, scope, size):
        """One function that calls another by name, so that lifting must pass on what that one captures."""
        g, h, x = self.variable(FUNCTION, "g"), self.variable(FUNCTION, "h"), self.variable(FLOAT, "x")
        (first, second), inside = self.split(size, 2), scope.only(lambda each: not each.stores_closure)
        bodies = self.using(x, FLOAT, inside, first), self.using(g, FLOAT, inside.bind(x), second).tagged("closure")
        text = f"let {g.text} {x.text} = $ in let {h.text} {x.text} = $ in $"
        return code(type_, text, *bodies, self.using(h, type_, scope.bind(g), 0))

    def alias(self, type_, scope, size):
        """A write by one name, and a read by another."""
        cell = self.pick(Type("ref", (FLOAT,)), VECTOR)
        a, b, (first, second) = self.variable(cell, "a"), self.variable(cell, "b"), self.split(size, 2)
        value, write = self.term(cell, scope, 0), self.write(b, scope.bind(a), first, "aliasing")
        rest = code(type_, "$; $", write, self.using(a, type_, scope, second))
        if self.chance(40):
            return code(type_, f"let c = $ in (fun {a.text} {b.text} -> $) c c", value, rest)
        other = self.pick("(Array.make 2 {0}).(1)", "!(ref {0})", "match [{0}] with h :: _ -> h | [] -> {0}")
        return code(type_, f"let {a.text} = $ in let {b.text} = {other.format(a.text)} in $", value, rest)

    # Loops and recursion carry a value of any type, and end with a term that uses it.

    def turns(self, scope):
        return self.pick(*"222233310", *scope.ints[-1:] * 4, *[f"(Array.length Sys.argv {n})" for n in ("+ 1", "- 1")])

    def bounds(self, scope):
        return self.pick("0 to {} - 1", "1 to {}", "{} - 1 downto 0").format(self.turns(scope))

    def carrying(self, type_, scope, size, feature, text):
        """The first `$` in `text` is the first value, and each other is a step from `{v}` at turn `{i}`."""
        carried = type_ if self.chance(65) else self.type()
        v, i, result = self.variable(carried), self.name("i"), self.variable(carried)
        steps = text.count("$") - 1
        shares, inside = self.split(size, steps), scope.counting(i)
        children = [self.using(v, carried, inside, share).tagged(feature) for share in shares]
        if self.chance(15):  # A step that forgets the value before it.
            children[0] = self.term(carried, self.pick(Scope(), inside), -1).tagged(feature)
        elif any(variable.type.offers(UNIT) for variable, _ in inside.bind(v).variables) and self.chance(40):
            children[0] = code(carried, "$; $", self.leaf(UNIT, inside.bind(v), 0), children[0])
        names = {"v": v.text, "i": i, "r": self.name("r"), "go": self.name("go"), "n": self.turns(scope)}
        loop = code(carried, text.format(**names, bounds=self.bounds(scope)), self.term(carried, scope, 0), *children)
        if carried == type_:
            return loop
        return code(type_, f"let {result.text} = $ in $", loop, self.using(result, type_, scope, 0))

    def for_loop(self, type_, scope, size):
        text = "let {r} = ref $ in for {i} = {bounds} do let {v} = !{r} in {r} := $ done; !{r}"
        return self.carrying(type_, scope, size, "for", text)

    def carrying_loop(self, type_, scope, size):
        return self.carrying(type_, scope, size, "for", "for {i} = {bounds} with {v} = $ do $ done")

    def while_loop(self, type_, scope, size):
        text = "let {r} = ref $ and {r}n = ref 0 in while !{r}n < {n} do "
        text += "let {v} = !{r} and {i} = !{r}n in incr {r}n; {r} := $ done; !{r}"
        return self.carrying(type_, scope, size, "while", text)

    def tail_recursion(self, type_, scope, size):
        text = "let {r} = $ in let rec {go} {i} {v} = if {i} = 0 then {v} else {go} ({i} - 1) $ in {go} {n} {r}"
        return self.carrying(type_, scope, size, "tail recursion", text)

    def counted(self, type_, scope, size):
        """Tail recursion on two values, with every way to count and to test. Its end uses the counter too."""
        a, b, i, go = self.variable(FLOAT), self.variable(self.type(depth=1)), self.name("i"), self.name("go")
        n, (first, second) = self.turns(scope), self.split(size, 2)
        inside = scope.bind(b, a).counting(i)
        start, step, stops, goes_on = self.pick(
            ("0", "+", ("{i} >= {n}", "{i} = {n}", "{n} <= {i}"), ("{i} < {n}", "{i} <> {n}", "{n} > {i}")),
            ("2", "+", ("{i} > {n}", "{n} < {i}", "{i} >= {n}"), ("{i} <= {n}", "{n} >= {i}", "{i} < {n}")),
            (n, "-", ("{i} <= 0", "{i} < 1", "0 = {i}"), ("{i} > 0", "{i} >= 1", "0 < {i}", "{i} <> 0")),
        )
        other = self.pick(b, a if b.type == FLOAT else b, self.term(b.type, inside, second))
        text = f"{go} ({i} {step} 1) $ $"
        again = code(type_, text, self.using(a, FLOAT, inside, first).tagged("tail recursion"), other)
        end = code(type_, f"let {a.text} = {a.text} * cos (float {i}) in $", self.using(a, type_, inside, 0))
        test, *arms = self.pick((self.pick(*stops), end, again), (self.pick(*goes_on), again, end))
        text = f"let rec {go} {i} {a.text} {b.text} = if {test.format(i=i, n=n)} then $ else $ in {go} {start} $ $"
        return code(type_, text, *arms, self.term(FLOAT, scope, 0), self.term(b.type, scope, 0))

    def recursion(self, type_, scope, size):
        text = "let rec {go} {i} = if {i} = 0 then $ else let {v} = {go} ({i} - 1) in $ in {go} {n}"
        if self.chance(50):
            text = "let {r} = $ in let rec {go} {i} {v} = if {i} = 0 then {v} else "
            text += "let {v} = {go} ({i} - 1) $ in $ in {go} {n} {r}"
        return self.carrying(type_, scope, size, "recursion", text)

    def mutual_recursion(self, type_, scope, size):
        text = "let {r} = $ in let rec {go} {i} {v} = if {i} = 0 then {v} else {go}b ({i} - 1) $ and {go}b {i} {v} = "
        text += self.pick("{go} {i} $", "let {v} = {go} {i} {v} in $") + " in {go} {n} {r}"
        return self.carrying(type_, scope, size, "mutual recursion", text)

    def registers(self, type_, scope, size):
        """A loop of statements on two local cells, which may read, swap, overwrite or skip each other."""
        cells = [self.variable(self.pick(*[Type("ref", (FLOAT,))] * 3, VECTOR), "r") for _ in range(2)]
        i, kind, (a, b) = self.name("i"), self.pick("for", "for", "while"), cells
        inside = scope.bind(*cells).counting(i)
        steps = [self.write(cell, inside, share, kind) for cell, share in zip(cells, self.split(size, 2), strict=True)]
        if self.chance(40):
            steps[1] = code(UNIT, "if $ then $", self.condition(inside), steps[1])
        steps = [code(UNIT, "$; $; $", *self.random.sample([*steps, self.statement(inside, 0)], 3))]
        loop = f"for {i} = {self.bounds(scope)} do $ done"
        if kind == "while":  # Its test does arithmetic of its own, and may end it early.
            loop = f"let n = ref 0 in while $; !n < 3 && (!n = 0 || $) do let {i} = !n in incr n; $ done"
            steps = [self.pick(code(UNIT, "()"), self.write(a, scope, 0)), self.condition(scope.bind(b)), *steps]
        first = [self.construct(cell.type, lambda part: self.term(part, scope, 0)) for cell in cells]
        text = f"let {a.text} = $ and {b.text} = $ in $; $"
        return code(type_, text, *first, code(UNIT, loop, *steps), self.using(a, type_, scope.bind(b), 0))

    def fill(self, type_, scope, size):
        """A loop that writes each element of an array, perhaps from the others."""
        a, i = self.variable(Type("array", (self.type(depth=1),), self.pick(2, 3)), "a"), self.name("i")
        first, second = self.split(size, 2)
        element = self.term(a.type.parts[0], scope.bind(a).counting(i), first).tagged("for", "array write")
        text = f"let {a.text} = $ in for {i} = 0 to Array.length {a.text} - 1 do {a.text}.({i}) <- $ done; $"
        return code(type_, text, self.term(a.type, scope, 0), element, self.using(a, type_, scope, second))
