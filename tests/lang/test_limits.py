"""Large programs pass the front end, and absurd ones are refused. `--slow` adds the full sizes."""

import sys

import pytest
from support import dump, failure, output, typed

from nablam.lang.diagnostics import Error
from nablam.lang.infer.typed import check_source
from nablam.lang.parse.sources import Unreadable, read_source
from nablam.passes.lower import derive, ground, mono

# Each prints its size.
LONG = {
    "functions": lambda n: (
        "let f0 x = x\n" + "".join(f"let f{i + 1} x = f{i} x + 1\n" for i in range(n)) + f";; print (f{n} 0)"
    ),
    "types": lambda n: "type t = A | B of t let a = A = A\n" * (n // 2) + f";; print {n}",
    "list": lambda n: f"print (List.length [{'1; ' * n}])",
    "array": lambda n: f"print (Array.length [|{'1.0; ' * n}|])",
    "let": lambda n: "let x = 0 in\n" + "let x = x + 1 in\n" * n + "print x",
    "semicolon": lambda n: "let r = ref 0 in\n" + "incr r;\n" * n + "print !r",
    "sum": lambda n: f"print (0{' + 1' * n})",
}


def calls(text):
    """How many calls it takes to check, convert and print: a measure of time that does not depend on the machine."""
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        typed(text).warnings()
        dump(text, "anf")
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("kind", LONG)
def test_the_front_end_does_work_in_proportion(kind):
    calls(LONG[kind](2))
    small, middle, large = (calls(LONG[kind](size)) for size in (10, 20, 40))
    assert large - middle < 2.05 * (middle - small)


@pytest.mark.parametrize("size", [30, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", LONG)
def test_long_programs_run(kind, size):
    assert output(LONG[kind](size)) == str(size)


@pytest.mark.parametrize(("opener", "closer"), [("(1 + ", ")"), ("begin 1 + ", " end"), ("[|1 + ", "|].(0)")])
def test_500_levels_of_brackets(opener, closer):
    assert output(f"print ({opener * 500}0{closer * 500})", "mono") == "500"


@pytest.mark.parametrize(("opener", "closer"), [("Some (", ")"), ("(1, ", ")"), ("[", "]"), ("[|", "|]")])
@pytest.mark.parametrize("depth", [20, pytest.param(500, marks=pytest.mark.slow)])
def test_a_deep_value_is_printed_compared_and_flattened(opener, closer, depth):
    value = f"{opener * depth}Some 2.5{closer * depth}"
    assert output(f"let x = {value} ;; print (x, x = x, flatten x)") == f"({value}, true, [|2.5|])"


@pytest.mark.slow
def test_a_tuple_wider_than_brackets_may_be_deep_is_printed():
    value = f"({'1, ' * 2100}2)"
    assert output(f"print {value}", "anf") == value


def doubling(first, step, count=60):
    return first + "".join(step.format(i=i, next=i + 1) for i in range(count))


def either_call(first):
    return doubling(first, "\nlet f{next} g x = if x > 0.0 then f{i} g x else f{i} g x") + "\n;; print (f60 cos 0.0)"


def at_two_types(first, count=60):
    return doubling(first, "\nlet f{next} x = f{i} [x]; f{i} [|x|]", count) + f"\n;; f{count} 1"


def variants(fields):
    return doubling("type 'a t0 = A of 'a", "\ntype 'a t{next} = N | A of " + fields) + "\n;; ignore (N : int t60)"


@pytest.fixture(params=[0.02, pytest.param(1, marks=pytest.mark.slow)])
def limits(request, monkeypatch):
    """The limits on specialisation, scaled down unless there is time to reach them."""
    for module, name in (
        (mono, "COPY_BUDGET"),
        (mono, "COPY_LIMIT"),
        (ground, "MOST_VARIANTS"),
        (derive, "MOST_INSTANCES"),
    ):
        monkeypatch.setattr(module, name, int(getattr(module, name) * request.param))


def test_higher_order_functions_share_their_copies_when_those_double(limits):
    assert output(either_call("let f0 g (x : float) : float = g x")) == "1.0"


EXPLODING = {
    "polymorphic": (at_two_types("let f0 x = ignore x"), "the copies of"),
    "polymorphic with a gradient": (at_two_types("let f0 x = ignore (x, grad sin 1.0)"), "the copies of"),
    "higher-order with a gradient": (either_call("let f0 g (x : float) = grad g x"), "the copies of"),
    "library code": (at_two_types("let f0 x = ignore (x, check_grad (fixed_point max 0.0) 1.0)", 10), "the copies of"),
    "arguments": (doubling("let f0 x = ()", "\nlet f{next} x = f{i} (x, x)") + "\n;; f60 1", "20,000 parts"),
    "variants at two types": (variants("'a list t{i} * 'a array t{i}"), "declared types"),
    "variants of variants": (variants("'a t{i} t{i}"), "declared types"),
    "variants of pairs": (variants("('a * 'a) t{i}"), "20,000 parts"),
}


@pytest.mark.parametrize("kind", EXPLODING)
def test_specialisation_that_explodes_is_refused(kind, limits):
    text, message = EXPLODING[kind]
    error = failure(text, "mono")
    assert message in error.message
    assert error.span.source.name == "test.nab"


def test_derived_code_that_explodes_is_refused(limits):
    error = failure(at_two_types("let f0 x = ignore (flatten x)", derive.MOST_INSTANCES.bit_length() - 2), "derive")
    assert str(error).startswith("test.nab:1:20: type error: this needs more than")


ABSURD = {
    "brackets": ("(" * 200_000 + "1" + ")" * 200_000, "brackets are nested more than 2,000 deep"),
    "stray brackets": ("(" * 1000 + "]" * 200_000, "never closed"),
    "quotes": ('"' + '\\"' * 200_000, "never closed"),
    "reads": ("!" * 3000 + "x", "nested too deep"),
    "functions": (doubling("let f0 x = (x, x)", "\nlet f{next} x = f{i} (f{i} x)"), "20,000 parts"),
    "values": (doubling("let x0 = 1", "\nlet x{next} = (x{i}, x{i})"), "20,000 parts"),
    "aliases": (doubling("type t0 = int", "\ntype t{next} = t{i} * t{i}"), "20,000 parts"),
    "hidden types": (
        doubling("let f () = ignore (fun x0 ", "x{next} ") + doubling("->", " x{i} = (x{next}, x{next});") + ")",
        "20,000 parts",
    ),
    "int": ("9" * 5000, "too large for an int"),
    "float": ("9" * 5000 + ".0", "more than 1,100 digits"),
}


@pytest.mark.parametrize("kind", ABSURD)
def test_refused(kind):
    text, message = ABSURD[kind]
    error = failure(text)
    assert message in error.message
    assert len(str(error)) < 600


@pytest.mark.parametrize("back", ["a.nab", "./b.nab", "link.nab"])
def test_a_cycle_of_uses(tmp_path, back):
    (tmp_path / "a.nab").write_text('#use "b.nab"')
    (tmp_path / "b.nab").write_text(f'let x = 1\n#use "{back}"')
    (tmp_path / "link.nab").symlink_to("a.nab")
    with pytest.raises(Error, match=r"b\.nab:2:1: syntax error: this `#use` makes a cycle"):
        check_source(read_source(str(tmp_path / "a.nab")))


CLEAN = 'let θ = 2.5 (* é *)\nlet s = "two\\\n  lines\n"\nlet () =\n  print (θ, s)\n'
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("  ", "\t"),
    "no-break spaces": CLEAN.replace(" = ", "\xa0=\xa0"),
    "no last line end": CLEAN.rstrip(),
    "interpreter line": "\ufeff#!/usr/bin/env nablam\r\n" + CLEAN,
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_source_as_people_save_it(tmp_path, kind):
    (tmp_path / "a.nab").write_bytes(SAVED[kind].encode())
    assert output(read_source(str(tmp_path / "a.nab")).text) == '(2.5, "twolines\\n")'


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 2)])
def test_another_encoding_is_refused(tmp_path, encoding, line):
    (tmp_path / "a.nab").write_bytes('\nprint "é"'.encode(encoding))
    with pytest.raises(Unreadable, match=f"line {line} is not UTF-8"):
        read_source(str(tmp_path / "a.nab"))
