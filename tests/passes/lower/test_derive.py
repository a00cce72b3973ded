import cProfile

import pytest
from support import dump, output, stage, typed

from nablam.driver import compile_until
from nablam.lang import core as c
from nablam.lang.primitives import COMPARISONS
from nablam.lang.types import FLOAT, SCALARS
from nablam.passes.pipeline import Options

USES_OF_TWO = ["a < b", "compare a b", "a == b", "show a", "flatten (axpy 2.0 a b)"]
TREE = """type tree = Leaf | Node of tree * (int * float array) * tree
          let t = Node (Leaf, (1, [|2.0; -3.0|]), Leaf)
          let () = print """
USES = {
    "show t": "Node (Leaf, (1, [|2.0; -3.0|]), Leaf)",
    "(t = t, Leaf < t, t <= Leaf)": "(true, true, false)",
    "flatten (t, 4.0)": "[|2.0; -3.0; 4.0|]",
    "unflatten t [|5.0; 6.0|]": "Node (Leaf, (1, [|5.0; 6.0|]), Leaf)",
    "map2_floats ( * ) t (map_floats abs t)": "Node (Leaf, (1, [|4.0; -9.0|]), Leaf)",
    "stop_gradient t": "Node (Leaf, (1, [|2.0; -3.0|]), Leaf)",
}


@pytest.mark.parametrize("use", USES)
def test_what_depends_on_a_type_becomes_ordinary_code(use):
    text = f"{TREE}({use})"
    bodies = stage(text, "anf").bodies
    assert not c.primitives_in(*bodies) & {"show", "print", "flatten", "unflatten", "map_floats", "map2_floats"}
    for binding in c.walk(*bodies):
        if binding.operator in map(c.Prim, COMPARISONS):
            assert binding.arguments[0].type in SCALARS
        if binding.operator == c.Prim("stop_gradient"):
            assert binding.target.type == FLOAT
    assert output(text, "derive") == USES[use]


def test_a_constructor_prints_as_written_though_later_passes_rename_or_unbox_it():
    text = "type 'a box = Box of 'a let () = print (Box 1, Box (Box (-2.0)))"
    assert output(text) == "(Box 1, Box (Box (-2.0)))"


def test_a_comparison_of_scalars_is_left_alone():
    text = 'let () = if 1.0 < 2.0 && "a" <> "b" then print_string "yes"'
    assert dump(text, "derive").splitlines()[1:] == dump(text, "mono").splitlines()[1:]


@pytest.mark.parametrize("value", ["(1, 2.0)", "One", "Only 2.0", "Some 2.0"])
def test_derived_code_has_no_case_that_is_never_reached(value):
    text = f"type one = One type only = Only of float let x = {value} ;; print (x < x, axpy 0.0 x x = x)"
    assert not typed(dump(text, "derive")).warnings()
    assert output(text) == "(false, true)"


@pytest.mark.parametrize("use", ["a = b", *[pytest.param(use, marks=pytest.mark.slow) for use in USES_OF_TWO]])
def test_the_work_for_a_variant_grows_as_its_constructors(use):
    def work(count):
        declared = " | ".join(f"C{i} of int * float" for i in range(count))
        values = "let v = Array.make (Array.length Sys.argv) (C1 (1, 2.0)) let a = v.(0) and b = v.(1)"
        with cProfile.Profile() as profile:
            compile_until(typed(f"type t = {declared} {values} ;; print ({use})"), Options())
        return sum(entry.callcount for entry in profile.getstats())

    _, small, middle, large = map(work, (2, 16, 32, 64))
    assert large - middle < 2.2 * (middle - small)
