import pytest
from support import nablam, output, stage, steps

from nablam.cli.verify import outcome
from nablam.lang import core as c
from nablam.lang.types import holding
from nablam.runtime.machine import MAX_DEPTH

CELLS = {
    "a ref of a ref": ("let a = ref 1 in let b = ref a in !b := 2; b := ref 3; print (!a, !(!b))", "(2, 3)"),
    "refs in a variant": ("let r = ref 1.0 in List.iter (fun r -> r := !r * 3.0) [r; ref 0.0; r]; print !r", "9.0"),
    "a cycle": ("let f = ref abs in f := (fun n -> if n = 0 then 1 else n * !f (n - 1)); print (!f 5)", "120"),
    "aliased rows": ("let m = Array.make 2 [|0; 0|] in m.(0).(1) <- 7; print m", "[|[|0; 7|]; [|0; 7|]|]"),
    "a gradient": ("print (grad (fun v -> v.(0) <- v.(0) * v.(1); dot v v) [|2.0; 3.0|])", "[|36.0; 30.0|]"),
}


@pytest.mark.parametrize("case", CELLS)
def test_one_ref_is_left_with_no_ref_inside_and_no_array_is_written(case):
    text, printed = CELLS[case]
    program = stage(text, "oneref", pure=True)
    (store,) = [binding for binding in c.walk(*program.bodies) if binding.operator == c.Prim("ref")]
    assert store in program.main.bindings
    assert not holding(program.variants, "ref")(store.arguments[0].type)
    assert ".()<-" not in c.primitives_in(*program.bodies)
    assert output(text, "oneref", pure=True) == printed


def test_an_array_that_is_never_written_stays_out_of_the_store():
    text = "let a = Array.init 3 float in print (Array.map sin a, sum a)"
    assert "ref" not in c.primitives_in(*stage(text, "oneref", pure=True).bodies)


def test_a_written_array_does_not_draw_in_others_of_its_type():
    text = """let rec total a i = if i < 0 then 0 else a.(i) + total a (i - 1)
              let written = [|1; 2|] and constant = [|3; 4|]
              let () = written.(0) <- total constant 1; print written.(0)"""
    (total,) = [function for function in stage(text, "oneref", pure=True).functions if function.name == "total"]
    assert [str(type_) for type_ in total.parameters] == ["int array", "int"]


@pytest.mark.parametrize(("options", "refs"), [([], 10), (["--pure", "--until", "oneref"], 1), (["--pure"], 0)])
def test_stats_count_the_refs_made(options, refs):
    done = nablam("eval", "List.map (!) (List.init 10 ref)", "--stats", *options)
    assert done.stdout == "[0; 1; 2; 3; 4; 5; 6; 7; 8; 9]\n"
    assert f"refs: {refs}" in done.stderr.splitlines()


@pytest.mark.parametrize("index", [-1, 2])
@pytest.mark.parametrize("access", ["ignore b.(i)", "b.(i) <- 0.0", "ignore (grad (fun v -> v.(i)) b)"])
def test_an_index_out_of_bounds_never_reaches_a_neighbour_in_the_store(access, index):
    text = f"""let a = [|1.0|] and b = [|2.0; 3.0|] and c = [|4.0|]
               let touch i = {access}
               let () = List.iter (fun v -> v.(0) <- 5.0) [a; b; c]; List.iter touch [0; {index}]"""
    for step in steps(text, pure=True):
        error = outcome(step.program, [], MAX_DEPTH).error
        assert error, step.name
        assert (error.kind, error.span.source.name, error.span.line) == ("runtime", "test.nab", 2), step.name
        assert error.message == f"index {index} is out of bounds for an array of length 2"
