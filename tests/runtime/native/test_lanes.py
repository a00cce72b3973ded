"""Vector code against the interpreter on the program before any loop was optimised. `--slow` draws more programs."""

import math
import os
import random
import re

import mpmath
import pytest
from support import stage, steps

from nablam.lang import core as c
from nablam.runtime.native import c_source

# The arguments are the number of rows, their length, and what is odd about the data.
DATA = """
let number k = int_of_string Sys.argv.(k)
let n = number 1 and m = number 2 and odd = number 3
let noise k = sin (float (k * k))
let row i = Array.init (if odd = 1 && i = 10 then m + 1 else if odd = 2 && i = 9 then m - 1 else m) (fun j ->
  if odd = 3 && i = 5 then (if j = 0 then nan else inf)
  else if odd = 4 then floor (2.0 * noise (i + j)) else noise (7 * i + j))
let rows = Array.init n row and w = Array.init m noise and v = Array.init n (fun i -> noise (i + 50))
let grid = Array.init 3 (fun r -> Array.init m (fun j -> noise (r + 3 * j)))
let shown x = Array.iter print (flatten x) ;; print "start" ;;
"""
RUNS = [(0, 3, 0), (3, 2, 0), (8, 1, 0), (13, 0, 0), (21, 11, 0), (18, 70, 0), *[(37, 3, odd) for odd in range(1, 5)]]


def unoptimised(text):
    return [step for step in steps(text) if step.name not in ("fuse", "lanes")][-1].program


def close(got, wanted):
    a, b = ([float(line) for line in text.split()[1:]] for text in (got, wanted))
    scale = max([abs(x) for x in b if math.isfinite(x)], default=0)
    return len(a) == len(b) and all(
        repr(x) == repr(y) or abs(x - y) <= 1e-9 * (1 + scale) for x, y in zip(a, b, strict=True)
    )


def holds(build, text, modes=(False, True)):
    """The number of loops in lanes, for each mode. Only `--fast-math`, or a sum of adjoints, may change a bit."""
    text, counts = DATA + text, []
    plain = unoptimised(text)
    for fast_math in modes:
        built = build(text, {"fast_math": fast_math})
        counts.append(c_source(built.program).count("+= LANES"))
        for run in RUNS:
            got, wanted = (
                built.native(*run) if fast_math else built.agreed(*run),
                built.interpreted(*run, program=plain),
            )
            assert str(got.error) == str(wanted.error), (run, fast_math, text)
            exactly = not fast_math and "grad" not in text
            assert got.output == wanted.output or (not exactly and close(got.output, wanted.output)), (
                run,
                fast_math,
                text,
            )
    return counts


HORNER = "(for j = 0 to m - 1 with h = 0.0 do h * v.(i) + w.(j) done)"
IN_LANES = {
    "map": f"shown (Array.init n (fun i -> {HORNER}))",
    "two sums": f"shown (for i = 0 to n - 1 with (s, t) = (0.0, 1.0) do let h = {HORNER} in (s + h, t - h * h) done)",
    "gradient": "shown (grad (fun grid -> sum (Array.map (fun p -> logsumexp (matvec grid p)) rows)) grid)",
    "ties": """let far p c = sum_over m (fun j -> (p.(j) - floor c.(j)) * (p.(j) - c.(j))) ;;
        shown (grad (fun g -> sum (Array.map (fun p -> Array.fold_left (fun b c -> min b (far p c)) inf g) rows))
          [|w; grid.(0); w|])""",
    "rows": "shown (Array.map (fun p -> matvec grid (Array.map tanh (Array.map2 (-) p w))) rows)",
    "sums into rows": "shown (grad (fun (a, g) -> sum (Array.map (fun p -> norm (matvec g p)) a)) (rows, grid))",
    "error": f"shown (Array.init n (fun i -> {HORNER} + w.(i / 12) + float (7 / (i - 30))))",
}


@pytest.mark.parametrize("name", ["gradient", *[pytest.param(name, marks=pytest.mark.slow) for name in IN_LANES]])
def test_a_loop_runs_in_lanes_and_gives_the_same(build, request, name):
    assert all(holds(build, IN_LANES[name], (False, True) if request.node.get_closest_marker("slow") else [False]))


STRIPS = {
    "adjoint of a stencil": """let f a = sum_over (Array.length a - 2) (fun i -> a.(i) * a.(i + 1) * a.(i + 2)) in
        shown (grad f a)""",
    "up to an error": """for i = 0 to 9 * n - 2 + odd do a.(i) <- a.(i) + 1.0; a.(i + 1) <- a.(i + 1) - float i done;
        shown a""",
    "one array or two": """let b = if odd = 0 then a else Array.copy a and k = m mod 4 in
        for i = 0 to 9 * n - 4 do a.(i + k) <- a.(i + k) + 0.5; b.(i + 1) <- b.(i + 1) + float i done; shown (a, b)""",
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * bool(k)) for k, name in enumerate(STRIPS)]
)
def test_sums_that_overlap_wait_in_strips(build, name):
    text = "let a = Array.init (9 * n) noise ;; " + STRIPS[name]
    assert [" STRIP(" in c_source(stage(DATA + text, fast_math=fast)) for fast in (False, True)] == [False, True]
    holds(build, text, [True])


def nest(body):
    return f"for i = 0 to n - 1 do for j = 0 to m - 1 do {body} done done; shown (rows, w, v, grid)"


APART = {
    "reads what an earlier turn wrote": nest("v.(i) <- v.(max 0 (i - 1)) + w.(j)"),
    "reads a partial sum": nest("w.(j) <- w.(j) + v.(i); v.(i) <- w.(0)"),
    "last store wins": nest("if v.(i) > 0.0 then w.(j) <- v.(i)"),
    "prints": nest("print v.(i)"),
}
REORDERED = {
    "adds twice to one cell": nest("w.(0) <- w.(0) + rows.(i).(j)"),
    "rows may be the same": "let g = Array.make 2 w in "
    + nest("for r = 0 to 1 do g.(r).(j) <- g.(r).(j) + v.(i) done"),
}


MAYBE_APART = "let u = if odd = 0 then w else grid.(0) in " + nest("w.(j) <- w.(j) + u.(0) * rows.(i).(j)")


def is_marked(text, fast_math):
    loops = [b for b in c.walk(*steps(DATA + text, fast_math=fast_math)[-1].program.bodies) if c.is_loop(b)]
    start = len(DATA) + text.index("for i")
    return any(getattr(loop.operator, "lanes", "") for loop in loops if loop.span.start == start)


@pytest.mark.parametrize("name", APART)
def test_turns_that_depend_on_each_other_are_not_marked(name):
    assert not is_marked(APART[name], fast_math=True)


@pytest.mark.parametrize("name", REORDERED)
def test_only_fast_math_reorders_a_sum(name):
    assert [is_marked(REORDERED[name], fast_math) for fast_math in (False, True)] == [False, True]


@pytest.mark.slow
def test_rows_that_are_one_take_all_their_terms_in_order(build):
    text = """let sums = Array.init n (fun i -> if odd = 0 then rows.(i) else rows.(i / 2)) in
      let u = Array.init n (fun i -> sin v.(i)) in
      for i = 0 to n - 1 do
        let row = sums.(i) and by = for j = 0 to m - 1 with h = 0.0 do h * u.(i) + float j done in
        for j = 0 to m - 1 do row.(j) <- row.(j) + by / float (j + 3) done
      done; shown rows"""
    assert all("return_rows" in c_source(stage(DATA + text, fast_math=fast_math)) for fast_math in (False, True))
    holds(build, text)


@pytest.mark.slow
def test_arrays_that_may_be_one_are_compared_as_the_loop_starts(build):
    assert all(holds(build, MAYBE_APART))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*APART, *REORDERED])
def test_those_give_the_same_too(build, name):
    holds(build, (APART | REORDERED)[name])


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-mno-avx512f", "-mno-avx"])
def test_narrower_vectors(build, monkeypatch, flags):
    if os.uname().machine != "x86_64":
        pytest.skip("these are flags for x86-64")
    monkeypatch.setenv("CC", f"{os.environ.get('CC', 'cc')} {flags}")
    for text in IN_LANES.values():
        holds(build, text)


FUNCTIONS = {
    name: getattr(mpmath, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "cosh", "sin", "cos", "erf")
} | {"sigmoid": mpmath.sigmoid}


@pytest.mark.slow
def test_vector_functions_are_within_three_units(build):
    table = " ;; ".join(f"Array.iter print (Array.map {name} xs)" for name in FUNCTIONS)
    text = f"""let xs = Array.map float_of_string (Array.sub Sys.argv 1 (Array.length Sys.argv - 1))
      ;; print 0 ;; {table}"""
    built, draw = build(text, {"fast_math": True}), random.Random(0)
    xs = [draw.choice([-1, 1]) * 10 ** draw.uniform(-12 if k % 2 else -1, 2.9) for k in range(1500)]
    edges = [math.inf, -math.inf, math.nan, 0.0, -0.0, -1.0, 1e308, -1e308, 5e-324, 709.7, 709.8, -708.5, -745.0]
    assert all(f" {name}_lanes(" in c_source(built.program) for name in FUNCTIONS)
    got = iter(map(float, built.native(*xs).output.split()[1:]))
    with mpmath.workprec(200):
        for name, function in FUNCTIONS.items():
            for x, y in zip(xs, got, strict=False):
                true = function(mpmath.mpf(x))
                if true.imag == 0 and abs(true) < 1e308:
                    assert abs(y - true) <= 3 * math.ulp(float(true)), (name, x)
    for y, true in zip(
        *[map(float, run(*edges).output.split()) for run in (built.native, built.interpreted)], strict=True
    ):
        assert repr(y) == repr(true) or (true != 0 and abs(y - true) <= 3 * math.ulp(true))


class Nests:
    """Loops over the rows, with local arrays, branches, inner loops, shared sums, and indices that may be wrong."""

    def __init__(self, seed):
        self.draw, self.count = random.Random(seed), 0

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def index(self, counters, floats):
        j = self.draw.choice(counters)
        return self.draw.choice(
            [j] * 12 + [f"m - 1 - {j}", "i mod m", f"(if {floats[-1]} > 0.0 then {j} else 0)", f"{j} + i / 30"]
        )

    def term(self, depth, floats, arrays, counters):
        pick, inner = self.draw.choice, lambda: self.term(depth - 1, floats, arrays, counters)
        kind = pick("vrrr" if counters else "v") if depth <= 0 else pick("bbbbuuillaawsr" if counters else "bulllaaiws")
        x, j = self.name("x"), self.name("j")
        if kind == "v":
            return pick([*floats, "0.5", "float i"])
        if kind == "r":
            return f"{pick(arrays)}.({self.index(counters, floats)})"
        if kind == "b":
            return pick(["({} + {})", "({} * {})", "({} - {})", "(max ({}) ({}))", "(times ({}) ({}))"]).format(
                inner(), inner()
            )
        if kind == "u":
            return f"({pick(['tanh', 'abs', 'sin', 'relu', 'sigmoid', 'atan'])} ({inner()}))"
        if kind == "i":
            test = pick([f"{pick(floats)} > 0.125", "i mod 3 = 0", "m > 2", "i < 11"])
            return f"(if {test} then {inner()} else {inner()})"
        if kind == "w":
            return f"(let {x} = {inner()} in {self.term(depth - 1, [*floats, x], arrays, counters)})"
        body = self.term(depth - 1, floats, arrays, [*counters, j])
        if kind == "l":
            way, step = pick(["0 to m - 1", "m - 1 downto 0"]), pick([f"{x} +", f"{x} * 0.5 +", f"max {x} @@"])
            return f"(for {j} = {way} with {x} = {pick(floats)} do {step} {body} done)"
        if kind == "a":
            whole = pick([f"sum {x}", f"logsumexp {x}", f"dot {x} w"])
            rest = self.term(depth - 1, floats, [*arrays, x], counters)
            return f"(let {x} = Array.init m (fun {j} -> {body}) in {whole} * 0.125 + {rest})"
        store = f"{x}.({self.index([j], floats)}) <- {x}.({j}) + {body}"
        store = pick([store, f"if {floats[-1]} > 0.0 then {store}"])
        return f"(let {x} = Array.make m 1.0 in for {j} = 0 to m - 1 do {store} done; sum {x})"

    def program(self):
        floats, arrays = ["v.(i)"], ["p", "p", "w", "grid.(1)", "grid.(i mod 3)"]
        item, kind = "let p = rows.(i) in " + self.term(3, floats, arrays, []), self.draw.randrange(5)
        if kind == 0:
            return f"shown (Array.init n (fun i -> {item}))"
        if kind == 1:
            term = self.term(2, [*floats, "y"], arrays, ["j"])
            cell = self.draw.choice(["d.(j)", "d.(j)", "e.(i mod 3).(j)", "d.(i mod m)", "v.(i)"])
            return f"""let d = Array.make m 0.0 and e = Array.make_matrix 3 m 0.0 in for i = 0 to n - 1 do
              let y = {item} and p = rows.(i) in for j = 0 to m - 1 do let t = {term} in {cell} <- {cell} + t done done;
              shown (d, e, v)"""
        by = self.draw.choice(["(w, grid)", "(w, grid)", "(w, v)", "(rows, w)"])
        total = self.draw.choice(
            [f"sum (Array.init n (fun i -> {item}))", f"0.5 * sum_over n (fun i -> {item}) - sum w"]
        )
        return f"shown (value_and_grad (fun {by} -> {total}) {by})"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(*map(int, re.findall(r"\d+", os.environ.get("NABLAM_NESTS", "12")))))
def test_random_nests(build, seed):
    holds(build, Nests(seed).program())
