"""Random programs that are well typed and that end. Each favours a few forms, so that those meet each other."""

import re

from attrs import evolve
from hypothesis import strategies

from tests.fuzz.control import Control
from tests.fuzz.terms import CALLS, CELLS, FLOAT, UNIT, Call, Program, Type, code
from tests.fuzz.values import FUNCTION, LIST, UNARY, VECTOR, Scope

# A derivative that passes through such a term is, by design, not what finite differences measure.
INEXACT = "inexact"

# Each is a function of a pair and its true pullback.
RULES = (
    ("fun (a, b) -> a * sin b", "fun (a, b) _ dy -> (dy * sin b, dy * a * cos b)"),
    ("fun (a, b) -> tanh (a - b)", "fun _ y dy -> let d = dy * (1.0 - y * y) in (d, - d)"),
)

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


def generate(random):
    return Generator(random).program()


def programs():
    return strategies.builds(generate, strategies.randoms(note_method_calls=False))


class Generator(Control):
    """A form is a method that takes a type, a scope and a size."""

    def __init__(self, random):
        super().__init__(random)
        self.deepest = self.pick(1, 1, 1, 1, 1, 1, 2, 2, 2, 3)
        self.opacity = self.pick(0, 0, 10, 25)
        special = [self.for_loop, self.while_loop, self.tail_recursion, self.recursion, self.mutual_recursion]
        special += [self.alias, self.reset, self.custom_rule, self.checkpoint, self.fill, self.let, self.sequence]
        special += [self.registers, self.curried, self.library, self.library, self.local_functions, self.counted]
        special += [self.handler, self.handler, self.handler, self.answer, self.carrying_loop]
        favoured = [self.pick(*special) for _ in range(3)]
        self.forms = [self.arithmetic, self.let, self.let, self.sequence, self.branch] * 3 + special + favoured * 4
        self.forms += [self.stop_gradient] * self.chance(25)

    def program(self):
        scope, state = Scope(), []
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            variable = self.variable(self.type(lambda each: each.has("->", *CELLS)), "s")
            state.append((variable, self.term(variable.type, scope, 0)))
            scope = scope.bind(variable)
        modes = [self.pick("vjp", "vjp", "vjp", "vjp", "jvp", "jvp", "derivatives")]
        if state and self.deepest < 3 and self.chance(40):
            modes.insert(self.pick(0, 1), self.pick("vjp", "jvp", "plain"))
        takes, gives = self.signature("derivatives" in modes)
        size = self.random.randint(2, (7, 4, 2)[self.deepest - 1])
        handled = ("Out",) * self.chance(10)
        f = self.differentiated(takes, gives, evolve(scope, in_series="derivatives" in modes, handled=handled), size)
        calls = f"(try {CALLS} with Out v -> print v)" if handled else CALLS
        left = [code(UNIT, "print $", self.take(v, FLOAT, scope, 0)) for v, _ in state if v.type.offers(FLOAT)]
        body = code(UNIT, f"let f = $ in {calls}{'; $' * len(left)}", f, *left)
        for variable, value in reversed(state):
            body = code(UNIT, f"let {variable.text} = $ in $", value, body)
        return Program(body, tuple(self.call(mode, takes, gives, bool(state)) for mode in modes))

    def call(self, mode, takes, gives, repeats):
        how = {
            "vjp": "vjp f {x} {d_y}",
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

    def library(self, type_, scope, size):
        if type_ != FLOAT:
            return self.build(type_, scope, size)
        text, *types = self.pick(*LIBRARY)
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

    # Derivatives, and control over them.

    def differentiated(self, takes, gives, scope, size):
        """A function for a derivative call. It has the calls inside it that the program's depth asks for."""
        x, inside = self.variable(takes, "x"), evolve(scope, depth=scope.depth + 1, answer=None)
        if inside.depth < self.deepest:
            d, (first, second) = self.variable(FLOAT, "d"), self.split(size, 2)
            inner = self.derivative(FLOAT, inside.bind(x), first)
            body = code(gives, f"let {d.text} = $ in $", inner, self.using(d, gives, inside.bind(x), second))
        else:
            body = self.using(x, gives, inside, size) if self.chance(40) else self.term(gives, inside.bind(x), size)
        buffers = [variable for variable, _ in scope.variables if variable.type.offers(UNIT)]
        if buffers and self.chance(70):
            # What an earlier call left in the buffer is read before the write, and what this call puts there after it.
            buffer = self.pick(*buffers)
            write = self.take(buffer, UNIT, inside.bind(x), self.pick(0, 1), "captured buffer")
            if gives == FLOAT and buffer.type.offers(FLOAT) and self.chance(70):
                before, after = [self.take(buffer, FLOAT, inside, -1) for _ in range(2)]
                body = code(FLOAT, "let old = $ in $; let y = $ in y * sin old + $", before, write, body, after)
            else:
                body = code(gives, "let y = $ in $; y", body, write)
        return code(Type("->", (takes, gives)), f"fun ({x.text} : {takes}) -> $", body)

    def operand(self, type_, scope, size):
        """The input of a derivative, rule or checkpoint. It may come whole from another, with no code in between."""
        if size < 0 or not type_.is_fixed or self.chance(75):
            return self.term(type_, scope, size)
        if scope.depth and scope.depth + 1 == self.deepest and self.chance(40):
            f, x = self.differentiated(type_, FLOAT, scope, 0), self.term(type_, scope, 0)
            return code(type_, "grad $ $", f, x).tagged("inner vjp", f"depth {self.deepest}")
        return self.pick(self.custom_rule, self.custom_rule, self.checkpoint)(type_, scope, size - 1)

    def derivative(self, type_, scope, size):
        functions = [variable for variable, _ in scope.variables if variable.type == FUNCTION]
        if functions and self.chance(30):
            text = f"{self.pick('grad', 'diff')} $ $"
            return code(FLOAT, text, self.pick(*functions), self.term(FLOAT, scope, size)).tagged("depth 2")
        if self.chance(8):
            x, go, inside = (
                self.variable(FLOAT, "x"),
                self.name("go"),
                evolve(scope, depth=self.deepest, answer=None),
            )
            text = (
                f"let rec {go} n {x.text} = if n = 0 then $ else {x.text} * {self.pick('grad', 'diff')} ({go} (n - 1)) "
            )
            text += f"{x.text} in {go} {self.deepest - scope.depth} $"
            return code(FLOAT, text, self.using(x, FLOAT, inside, size), self.term(FLOAT, scope, 0)).tagged(
                "self-nesting"
            )
        mode = self.pick("vjp", "vjp", "vjp", "jvp", "jvp", "derivatives")
        takes, gives = self.signature(mode == "derivatives" or scope.depth > 1)
        f = self.differentiated(takes, gives, evolve(scope, in_series=scope.in_series or mode == "derivatives"), size)
        x, features = self.operand(takes, scope, 0), (f"inner {mode}", f"depth {scope.depth + 1}")
        if mode == "derivatives":
            return code(FLOAT, f"(derivatives $ $ 2).({self.pick(1, 2)})", f, x).tagged(*features)
        y, d = self.variable(gives, "y"), self.variable(takes if mode == "vjp" else gives, "d")
        slope = self.take(d, FLOAT, scope, -1, *features)
        result = self.mix(self.take(y, FLOAT, scope, -1), slope) if self.chance(40) else slope
        seed = gives if mode == "vjp" else takes
        seed = self.term(seed, scope, 0) if seed.is_fixed else code(seed, "map_floats cos at")
        return code(FLOAT, f"let at = $ in let ({y.text}, {d.text}) = {mode} $ at $ in $", x, f, seed, result)

    def checkpoint(self, type_, scope, size):
        if not type_.is_data:
            return self.let(type_, scope, size)
        x, inside = self.variable(self.type(lambda each: each.is_data, 1), "x"), evolve(scope, answer=None)
        text, argument = f"checkpoint (fun ({x.text} : {x.type}) -> $) $", self.operand(x.type, scope, min(size, 0))
        if type_ != FLOAT or self.chance(60):
            return code(type_, text, self.using(x, type_, inside, size).tagged("checkpoint"), argument)
        # A second run of this one would read another value.
        cell = self.variable(self.pick(Type("ref", (FLOAT,)), VECTOR), "c")
        body = code(FLOAT, "$ * $", self.take(cell, FLOAT, scope, -1), self.using(x, FLOAT, inside, size))
        call, write = code(FLOAT, text, body.tagged("checkpoint"), argument), self.write(cell, scope, 0)
        return code(FLOAT, f"let {cell.text} = $ in let y = $ in $; y", self.term(cell.type, scope, 0), call, write)

    def custom_rule(self, type_, scope, size):
        """Half of the rules are false, though linear in `dy`: a true one would not show that it was used."""
        if scope.in_series or not type_.is_fixed or not type_.offers(FLOAT):
            return self.let(type_, scope, size)
        if type_ == FLOAT and self.chance(50):
            f, rule = self.pick(*RULES)
            x = self.operand(Type("*", (FLOAT, FLOAT)), scope, size)
            return code(FLOAT, f"custom_vjp ({f}) ({rule}) $", x).tagged("custom rule")
        x, y, d_y = self.variable(self.type(lambda t: t.is_fixed, 1), "x"), self.variable(type_), self.variable(type_)
        closed, (first, second) = Scope(depth=self.deepest, quiet=True), self.split(size, 2)
        body = self.using(x, type_, evolve(closed, handled=scope.handled), first)
        logs = [variable for variable, _ in scope.variables if variable.type == Type("ref", (FLOAT,))]
        if logs and self.chance(40):
            body = code(type_, "$ := $; $", self.pick(*logs), self.take(x, FLOAT, closed, -1), body)
        # A rule runs later in reverse mode than in forward mode, so it must not read what may change in between.
        inside = evolve(closed, variables=scope.only(lambda each: each.is_plain).variables).bind(x, y)
        pulled = self.literal(
            x.type, lambda: code(FLOAT, "$ * $", self.take(d_y, FLOAT, closed, -1), self.term(FLOAT, inside, 0))
        )
        text = f"custom_vjp (fun ({x.text} : {x.type}) -> $) (fun {x.text} {y.text} {d_y.text} -> $) $"
        return code(type_, text, body, pulled, self.operand(x.type, scope, second)).tagged("custom rule", INEXACT)
