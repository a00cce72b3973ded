"""How a stage reads. That each dump is the same program is tested on every program, in test_programs.py."""

import pytest
from support import dump, output


@pytest.mark.parametrize(
    ("program", "expected", "printed"),
    [
        ("type n = N of int * int let f x = match x with N (a, _) -> a ;; print (f (N (1, 2)))", "(N (a, _) : n)", "1"),
        (
            "type n = N of int let f x = print x; match x with N a -> a ;; print (f (N 1))",
            "let N a = x in\n  a",
            "N 1\n1",
        ),
        ("let f = function [] -> 0 | (a, (_, b)) :: _ -> a + b ;; print (f [1, (2, 3)])", "| (a, (_, b)) :: _ ->", "4"),
        ("let f p = let (a, b) = p in (a + b, p) ;; print (f (1, 2))", "let (a, b) = p in", "(3, (1, 2))"),
        ("let f u = u let g x = f (print x) ;; g 1", "print_int_2 x;\n  f ()", "1"),
    ],
)
def test_what_is_only_taken_apart_is_a_pattern(program, expected, printed):
    text = dump(program, "lift")
    assert expected in text
    assert output(text) == printed


def test_a_long_tuple_type_gets_a_name():
    program = """let f model = (model, 1) let g model = f model
                 ;; print (snd (g ([|[|1.0|]|], [|[|2.0|]|], [|3.0|])))"""
    text = dump(program, "lift")
    assert "type model = float array array * float array array * float array\n" in text
    assert "let g (model : model) : model * int = f model" in text
    assert output(text) == "1"


@pytest.mark.parametrize("stage", ["mono", "derive", "anf", "lift", "defun"])
def test_the_library_comes_before_the_program(stage):
    text = dump("let double xs = List.rev_append xs xs ;; print (double [1])", stage)
    landmarks = ["library and derived code", "let rec list_rev_append", "-- the program --", "let double"]
    assert sorted(landmarks, key=text.index) == landmarks


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        ("let v = a.(0) in a.(0) <- 5.0; v + a.(0)", "6.0"),
        ("(fun v -> let w = v + 1.0 in a.(0) <- 5.0; w * v) a.(0)", "2.0"),
        ("(fun v w -> w - v) (a.(0) <- 3.0; a.(0)) (a.(0) <- 4.0; a.(0))", "1.0"),
        ("(fun v -> for i = 0 to 0 + Array.length a - 1 do a.(i) <- 7.0 done; -v) a.(0)", "-1.0"),
    ],
)
def test_a_temporary_does_not_move_past_what_could_tell(body, printed):
    text = f"let a = Array.make (Array.length Sys.argv) 1.0 let () = print ({body})"
    assert output(dump(text), "mono") == printed


def test_the_active_copy_of_a_long_tuple_type_says_so():
    program = """let rec f model n = let (a, b, c) = model in if n = 0 then dot a b + c else sin (f model (n - 1)) * c
                 let rec g model n = if n = 0 then 0.0 else f model n * g model (n - 1)
                 let model = (Array.make 1 1.0, Array.make 1 2.0, 3.0)
                 ;; print (g model 2, grad (fun m -> g m 2) model)"""
    assert "type active_model =" in dump(program)


def test_an_if_with_nothing_to_do_on_equal_values_is_turned_round():
    text = dump('let f a = if a = a then () else print_string "differs" ;; f nan', "lift")
    assert "if a <> a then print_string" in text and output(text) == "differs"
