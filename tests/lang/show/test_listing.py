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
