"""The forms that take a derivative or steer one."""

from functools import partial

from attrs import evolve

from tests.fuzz.terms import FLOAT, UNIT, Type, code
from tests.fuzz.values import FUNCTION, VECTOR, Scope, Values

# A derivative that passes through such a term is, by design, not what finite differences measure.
INEXACT = "inexact"

# Each is a function of a pair and its true pullback.
RULES = (
    ("fun (a, b) -> a * sin b", "fun (a, b) _ dy -> (dy * sin b, dy * a * cos b)"),
    ("fun (a, b) -> tanh (a - b)", "fun _ y dy -> let d = dy * (1.0 - y * y) in (d, - d)"),
)
FORWARD_RULES = (
    ("fun (a, b) -> a * sin b", "fun (a, b) _ (da, db) -> da * sin b + db * a * cos b"),
    ("fun (a, b) -> tanh (a - b)", "fun _ y (da, db) -> (da - db) * (1.0 - y * y)"),
)

# What is done with a closure `m` as a model, at a float `x`: first with no derivative, and then with one.
ON_MODELS = ("sum (flatten m) * x", "map_floats sin m x", "axpy x m (zeros_like m) 0.7", "unflatten m (flatten m) x")
BY_MODELS = (
    "sum (Array.mapi (fun i d -> d * cos (float i)) (flatten (grad (fun m -> m x) m)))",
    "axpy 0.1 (grad (fun m -> m x) m) m 0.7",
    "snd (jvp (fun (m, x) -> m x) (m, x) (map_floats cos m, 1.0))",
    "sum (flatten (snd (pullback (fun m -> m x) m) x))",
)


class Derivatives(Values):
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
        if size < 0 or self.plain or not type_.is_fixed or self.chance(75):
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
        if self.chance(15):
            return self.pick(self.kept_pullback, partial(self.model, FLOAT))(scope, size)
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
        if type_ == FLOAT and not scope.quiet and self.chance(20):
            body = code(FLOAT, "Random.float 1.0 * $", self.using(x, FLOAT, inside, size).tagged("checkpoint"))
            return code(FLOAT, "Random.init 7; let y = $ in y + Random.float 1.0", code(FLOAT, text, body, argument))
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

    def kept_pullback(self, scope, size):
        """A backpropagator that is called up to twice, after writes to what its run has read."""
        takes, gives = self.signature(scope.depth > 1)
        f, back, y = self.differentiated(takes, gives, scope, size), self.name("back"), self.variable(gives, "y")
        holder = self.pick(back, f"!(ref {back})", f"(List.hd [{back}])")
        slopes = [code(takes, f"{holder} $", self.term(gives, scope, -1)) for _ in range(self.pick(1, 2, 2))]
        parts = [self.take(each, FLOAT, scope, -1, "backpropagator") for each in (*slopes, y)]
        text = f"let ({y.text}, {back}) = pullback $ $ in $; $"
        return code(FLOAT, text, f, self.operand(takes, scope, 0), self.leaf(UNIT, scope, 0), self.mix(*parts[:2]))

    def forward_rule(self, type_, scope, size):
        """A false rule scales the sum of the changes."""
        if scope.in_series or type_ != FLOAT:
            return self.let(type_, scope, size)
        if self.chance(50):
            f, rule = self.pick(*FORWARD_RULES)
            x = self.operand(Type("*", (FLOAT, FLOAT)), scope, size)
            return code(FLOAT, f"custom_jvp ({f}) ({rule}) $", x).tagged("forward rule")
        x, y = self.variable(self.type(lambda each: each.is_fixed, 1), "x"), self.variable(FLOAT)
        closed = Scope(depth=self.deepest, quiet=True)
        body, slope = (
            self.using(x, FLOAT, evolve(closed, handled=scope.handled), 1),
            self.using(y, FLOAT, closed.bind(x), 0),
        )
        text = f"custom_jvp (fun ({x.text} : {x.type}) -> $) (fun {x.text} {y.text} dx -> sum (flatten dx) * $) $"
        return code(FLOAT, text, body, slope, self.operand(x.type, scope, size)).tagged("forward rule", INEXACT)

    def model(self, type_, scope, size):
        """A closure stands for its captures. Few have a ref, which is an error."""
        nests = 0 < scope.depth < self.deepest
        inside = evolve(scope, answer=None, depth=scope.depth + nests)
        inside = inside if self.chance(10) else inside.only(lambda each: each.is_data)
        w, v, (first, second) = (
            self.variable(self.type(lambda each: each.is_data, 1), "w"),
            self.variable(FLOAT),
            self.split(size, 2),
        )
        m = code(FUNCTION, f"fun {v.text} -> $", self.mix(v, self.using(w, FLOAT, inside.bind(v), first)))
        if self.chance(60):
            other = self.pick(
                code(FUNCTION, "sin"),
                code(FUNCTION, "( * ) $", self.term(FLOAT, scope, -1)),
                self.term(FUNCTION, inside, 0),
            )
            text = self.pick(
                "(fun f g x -> g (f x)) $ $",
                "let f = $ and g = $ in fun x -> f (g x)",
                "if Array.length Sys.argv = 1 then $ else $",
            )
            m = code(FUNCTION, text, *self.pick((m, other), (other, m)))
        text = f"let {w.text} = $ in let m = $ and x = $ in {self.pick(*(BY_MODELS if nests else ON_MODELS))}"
        found = code(FLOAT, text, self.term(w.type, scope, second), m, self.term(FLOAT, scope, -1)).tagged("model")
        return found if type_ == FLOAT else code(type_, f"let {v.text} = $ in $", found, self.using(v, type_, scope, 0))
