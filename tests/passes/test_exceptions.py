import pytest
from support import dump, failure, output, stage, steps

from nablam.lang import core as c
from nablam.lang.types import INT

TEXT = """exception Odd
let half n = if n mod 2 = 1 then raise Odd else n / 2
let first a = a.(0) + 0
let quarter n = half (half n)
let guarded n = try quarter (first [|n|]) with Odd -> 0
let unguarded n = if n > 99 then raise Odd else n
let () = print (guarded 8, guarded 6, unguarded 1)"""


def gives_outcome(text, name):
    (function,) = [f for f in c.all_functions(stage(text, "exceptions")) if f.name == name]
    return function.result != INT


def test_only_code_between_a_raise_and_its_handler_changes():
    names = ["half", "quarter", "first", "guarded", "unguarded"]
    assert [name for name in names if gives_outcome(TEXT, name)] == ["half", "quarter"]
    assert output(TEXT, "exceptions") == "(2, 0, 1)"


def test_a_handler_of_everything_reaches_the_primitives():
    assert gives_outcome(TEXT.replace("with Odd", "with _"), "first")


def test_a_program_without_a_handler_compiles_as_if_it_failed():
    text = "let f n = if n > 1 then {} else n let () = print (f (Array.length Sys.argv) + List.hd [1])"
    failing = text.format('failwith "uncaught exception Exit"')
    assert "exceptions" not in [step.name for step in steps(failing)]
    assert dump(text.format("raise Exit")) == dump(failing)


@pytest.mark.parametrize("until", ["anf", "exceptions"])
def test_tail_calls_and_loops_take_constant_depth(until):
    text = """let rec count n = if n = 0 then raise Exit else count (n - 1)
              let rec retry n = match count 1 with () -> 0 | exception Exit -> if n = 0 then 1 else retry (n - 1)
              let () = try count 500 with Exit -> print (retry 500)
              let () = try for i = 1 to 999 do if i = 500 then count 1 done with Exit -> print 2"""
    assert output(text, until, max_depth=20).split() == ["1", "2"]


UNCATCHABLE = {
    "Array.length (Array.make 1000000000 0)": "too large",
    "let rec deep n = 1 + deep n in deep 0": "calls deep",
    "shift (fun _ -> ())": "no `reset`",
    "int_of_float (snd (jvp sum [|1.0|] [||]))": "number of floats",
}


@pytest.mark.parametrize("until", ["anf", "final"])
@pytest.mark.parametrize("term", UNCATCHABLE)
def test_no_handler_catches_a_limit_or_a_derivative_error(term, until):
    assert UNCATCHABLE[term] in failure(f"let () = print (try {term} with _ -> 0)", until, max_depth=99).message


@pytest.mark.parametrize("until", ["anf", "final"])
def test_an_uncaught_exception_shows_its_scalars(until):
    text = """exception Odd of int * float list * string
              let () = List.iter (fun e -> try raise e with Exit -> ()) [Exit; Odd (1, [], "a")]"""
    assert failure(text, until).message == 'uncaught exception Odd (1, _, "a")'


def test_a_checkpoint_that_may_be_left_still_recomputes():
    text = """let f x = if x > 1.0 then raise Exit else sin x
              let () = print (grad (fun x -> try checkpoint f x with Exit -> x) 0.0)"""
    assert (stage(text, "ad").notes, output(text)) == ((), "1.0")


ROOT = """exception Below of float
let root x = custom_vjp (fun x -> if x < 0.0 then raise (Below x) else sqrt x) (fun _ y dy -> dy / (2.0 * y)) x
"""


@pytest.mark.parametrize(("case", "warnings"), [("Below y -> y", 1), ("Below _ -> x", 0)])
def test_floats_that_leave_a_custom_rule_get_a_warning_if_they_are_used(case, warnings):
    found = stage(f"{ROOT} let () = print (grad (fun x -> try root x with {case}) 4.0)", "exceptions").warnings
    assert [notice.span.line for notice in found if "`Below`" in notice.message] == [2] * warnings


def test_a_rule_that_may_raise_does_not_capture_what_other_exceptions_carry():
    text = f"""{ROOT} exception Above of float
               let f x = try if x > 9.0 then raise (Above x) else root x with Above y -> y * y | Below _ -> -x
               let () = print (List.map (grad f) [-1.0; 4.0; 10.0])"""
    assert output(text, ad="pullback") == "[-1.0; 0.25; 20.0]"


def test_a_handler_of_everything_leaves_the_solvers_alone():
    text = "let () = print (grad (fun x -> try (solve [|[|x|]|] [|1.0|]).(0) with _ -> x) 2.0)"
    assert output(text, ad="pullback") == "-0.25"


@pytest.mark.parametrize("term", ["matmul [|[|1.0|]|] [||]", "matmul [|[|1.0; 2.0|]|] [|[|1.0|]; [||]|]"])
def test_sizes_that_do_not_fit_a_product_can_be_caught(term):
    assert output(f"print (try {term} with Invalid_argument _ -> [||])", "exceptions") == "[||]"


def test_an_exception_has_a_text_whatever_it_carries():
    text = """exception Odd of int * (int -> int) * float * string
              let () = print (Printexc.to_string (Odd (-1, succ, 1.0, "a")))"""
    assert output(text) == 'Odd(-1, _, 1., "a")'


@pytest.mark.slow
def test_code_that_is_linked_in_later_has_its_own_exceptions():
    text = "exception Out of float;; print (grad (fun x -> try raise (Out (x * x)) with Out y -> y) 3.0)"
    assert output(text, ad="tower") == "6.0"


def test_the_type_of_exceptions_keeps_only_those_that_are_made():
    assert [each.name for each in stage(TEXT, "exceptions").variants["exn_data"].constructors] == ["Odd"]
