import pytest
from support import failure, output, stage

from nablam.lang import core as c

# Values that no pass can know. `n` is 1 and `x` is -0.0.
UNKNOWN = "let n = Array.length Sys.argv let x = -(float (n - 1))\n"


def count(text, primitive):
    bindings = c.walk(*stage(UNKNOWN + text, "simplify").bodies)
    return sum(binding.operator == c.Prim(primitive) for binding in bindings)


def test_constants_fold_through_calls_tuples_and_matches():
    text = "let f (a, b) = match Some a with Some v -> v * b | None -> 0 let () = print (f (6, 7))"
    (binding,) = c.walk(*stage(text, "simplify").bodies)
    assert binding.arguments[0].value == "42"


def test_a_closure_costs_nothing_where_only_one_lambda_reaches_the_call():
    program = stage(UNKNOWN + "let twice f v = f (f v) let () = print (twice (fun v -> v * x) 2.0)", "simplify")
    assert not program.functions
    assert not any(isinstance(b.operator, c.Construct | c.Match | c.MakeTuple) for b in c.walk(program.main))


def test_equal_pure_operations_are_shared_and_unused_ones_go():
    text = "let unused = cos x let () = print (sin x + sin x)"
    assert (count(text, "sin"), count(text, "cos")) == (1, 0)


@pytest.mark.parametrize(
    ("expression", "printed"),
    [
        # No effect is shared, doubled, lost or moved.
        ("let a = ref n and b = ref n in a := 5; !b", "1"),
        ("let a = [|n|] and b = [|n|] in a.(0) <- 5; b.(0)", "1"),
        ("let r = ref n in let before = !r in r := 5; (before, !r)", "(1, 5)"),
        ("let a = [|n|] in let before = a.(0) in a.(0) <- 5; (before, a.(0))", "(1, 5)"),
        ('let double v = v + v in double (print_string "a"; n)', "a2"),
        ('let second _ v = v in second (print_string "a") (print_string "a"; n)', "aa1"),
        # What one branch computed is not there in the other.
        ("(if n = 0 then cos x else 2.0) + cos x", "3.0"),
        # Laws of the reals that floats break.
        ("x + 0.0", "0.0"),
        ("(1.0 / x) * 0.0", "nan"),
        ("let big = 1.0 / x in (big - big, big / big)", "(nan, nan)"),
        ("let v = sqrt (x - 1.0) in v = v", "false"),
        ("(float n + 1e16) - 1e16", "0.0"),
        ("(float n * 0.0, float n * -0.0)", "(0.0, -0.0)"),
        ("9223372036854775807 + 1", "-9223372036854775808"),
    ],
)
def test_a_rewrite_that_would_change_the_output_does_not_fire(expression, printed):
    assert output(f"{UNKNOWN}let () = print ({expression})", "simplify") == printed


@pytest.mark.parametrize("unused", ["1 / 0", "n mod (n - 1)", "[|1|].(n)", "Array.make (-n) 0", "truncate nan"])
def test_an_error_stays_though_its_value_is_unused(unused):
    error = failure(f"{UNKNOWN}let f _ = ()\nlet () = f ({unused})", "simplify")
    assert (error.kind, error.span.line) == ("runtime", 3)


def test_an_error_in_a_branch_not_taken_is_not_raised_by_folding():
    assert output(UNKNOWN + "let () = print (if n = 0 then 1 / 0 else 2)", "simplify") == "2"


def test_endless_recursion_stays_though_its_value_is_unused():
    error = failure("let rec f n = 1 + f (n + 1) let _ = f 0", "simplify", max_depth=100)
    assert "recursion" in error.message
