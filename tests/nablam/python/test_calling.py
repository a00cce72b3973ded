import math
import multiprocessing
import pickle
import re
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import make_dataclass

import numpy as np
import pytest
import scipy.optimize
from support import run, typed

import nablam
from nablam import Variant
from nablam.lang.core import Program
from nablam.passes.ad import STRATEGIES
from nablam.python import calling

SOURCE = """
type 'a tree = Leaf of 'a | Node of 'a tree * 'a tree | Empty
let same x = x
let square x = x * x
let scale a (v : float array) = Array.map (fun x -> a * x) v
let nth (v : int array) i = v.(i)
let rec energy = function Leaf x -> x *. x | Node (l, r) -> energy l + energy r | Empty -> 0.0
let rec depth (n : int) = if n = 0 then 0 else 1 + depth (n - 1)
let rec comb (n : int) = if n = 0 then Empty else Node (Leaf 1.0, comb (n - 1))
let clear v = v.(0) <- 0.0; v
let twice f x = f (f x)
let adder a = ref a
let counter = ref 0
let next () = incr counter; !counter
let draw () = Random.float 1.0
let table = [|1.5; 2.5|]
let unused : int = failwith "a value that no call needs"
let rosenbrock x b = sum_over (Array.length x - 1) (fun i -> b * square (x.(i + 1) - square x.(i)) + square (1 - x.(i)))
let greet name = print ("hello, " ^ name)
let x' = 7
let () = print "loaded"
"""


@pytest.fixture(scope="module")
def m(backend):
    return nablam.compile(SOURCE, backend=backend)


@pytest.mark.parametrize(
    "value",
    [
        -(2**63),
        (1, -0.0, math.inf, True, "θ\0\n", None),
        [[1.5], [], [2.5, 3.5]],
        [("a", [False]), ("", [])],
        [None, Variant("Some", 2.0)],
        Variant("Node", Variant("Leaf", (1, "x")), Variant("Empty")),
    ],
    ids=repr,
)
def test_a_value_comes_back_as_it_went(m, value):
    assert repr(m.same(value)) == repr(value)


GRID = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [
        *[GRID, GRID.T, GRID[::-1, ::2, 1:], np.broadcast_to(1.5, (2, 2, 2)), np.zeros((2, 3, 0)), GRID > 5],
        *[GRID.astype(kind) for kind in (">f8", np.float16, np.float32, np.longdouble, np.int8, np.uint64)],
    ],
    ids=lambda array: f"{array.dtype}{array.strides}",
)
def test_an_array_comes_back_as_it_went(m, array):
    back = m.same(array)
    assert back.dtype == {"f": np.float64, "b": np.bool_}.get(array.dtype.kind, np.int64)
    assert back.shape == array.shape and (back == array).all() and back.flags.writeable


def test_ragged_rows_come_back_as_a_list(backend):
    rows = nablam.compile("let rows n = Array.init n (fun i -> Array.make i 1.0)", backend).rows(3)
    assert [row.tolist() for row in rows] == [[], [1], [1, 1]]


def test_an_int_is_overloaded_like_a_literal(m):
    assert (
        repr([m.square(3.0), m.square(3), m.square(np.float32(0.5)), m.square(np.int8(100))]) == "[9.0, 9, 0.25, 10000]"
    )
    assert m.scale(2, [1, 2.5]).tolist() == m.scale(v=np.array([2, 5]), a=np.array(1.0)).tolist() == [2.0, 5.0]
    assert repr(nablam.grad(m.square)(3)) == "6.0"


def test_each_choice_of_types_is_compiled_once(monkeypatch):
    compiled, steps = [], calling.Specialised.steps
    monkeypatch.setattr(calling.Specialised, "steps", lambda self: compiled.append(self.types) or steps(self))
    m = nablam.compile(SOURCE)
    assert [m.square(x) for x in (1.0, 2, np.float64(3), 4, 5.0)] == [1, 4, 9, 16, 25]
    assert len(compiled) == 2


def test_the_callers_array_is_not_written(m):
    mine = np.ones(2)
    assert m.clear(mine).tolist() == [0, 1] and mine.tolist() == [1, 1]


def test_loading_runs_nothing_and_calls_share_nothing(m, capfd):
    assert (m.next(), m.next(), m.draw()) == (1, 1, m.draw())
    assert (m.table.tolist(), m["x'"]) == ([1.5, 2.5], 7)
    assert m.greet("you") is None
    assert capfd.readouterr().out == "hello, you\n"


def test_variants_are_differentiated(m):
    assert nablam.grad(m.energy)(m.Node(m.Leaf(3), m.Empty)) == m.Node(m.Leaf(6.0), m.Empty)


def test_names_that_the_file_hides_do_not_matter():
    m = nablam.compile(
        "type t = A | B of float  let f = function A -> [] | B x -> [x]  type t = B | A"
        "  let List.length _ = 0  let grad x = x *. x"
    )
    assert (m.f(Variant("B", 2.0)), nablam.grad(m.grad)(3.0)) == ([2.0], 6.0)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("square", ["3"], "`x` must be of type int, but it is the str '3'"),
        ("square", [True], "`x` must be of type int, but it is the bool True"),
        ("square", [2**63], "`x` must be an int of at most 64 bits"),
        ("square", [1j], "`x` must be of type float, but it is the complex 1j"),
        ("square", [], "missing a required argument: 'x'"),
        ("square", [1, 2], "too many positional arguments"),
        ("scale", [10**400, []], "`a` must be small enough for a float"),
        ("scale", [1.0, [1.0, None]], "`v[1]` must be of type float, but it is None"),
        ("scale", [1.0, np.ones((2, 2))], "`v` must be of type float array, but it is an array of float64"),
        ("scale", [1.0, np.ones(2, complex)], "`v` must be of type float array"),
        ("scale", [1.0, np.ma.array([1.0, 2.0], mask=[0, 1])], "`v[1]` must be of type float"),
        ("nth", [np.ones(2), 0], "`v` must be of type int array"),
        ("nth", [np.array([2**63], np.uint64), 0], "`v` must be an array of ints of at most 64 bits"),
        ("nth", [[1], 0.0], "`i` must be of type int"),
        ("same", [[1.0, "a"]], "`x[1]` must be of type float"),
        ("same", [{}], "it is the dict {}"),
        ("energy", [Variant("Node", Variant("Empty"), Variant("Twig"))], "`arg1.fields[1]` must be of type float tree"),
        ("energy", [Variant("Leaf")], "must be `Leaf` with 1 field,"),
        ("twice", [math.sin, 1.0], "the argument `f` has the type float -> float"),
        ("adder", [1.0], "the result has the type float ref"),
    ],
)
def test_a_wrong_argument_is_named(name, arguments, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        nablam.compile(SOURCE)[name](*arguments)


def test_an_error_has_its_place_and_the_process_goes_on(m):
    with pytest.raises(nablam.Error, match=r"<source>:6:29: runtime error: index 5 is out of bounds") as caught:
        m.nth([1], 5)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert m.nth([1], 0) == 1


def test_faults_in_loading(tmp_path):
    with pytest.raises(FileNotFoundError):
        nablam.load(tmp_path / "missing.nab")
    with pytest.raises(nablam.Error, match="<source>:1:13: type error"):
        nablam.compile('let x = 1 + "a"')
    with pytest.raises(ValueError, match="`backend` must be one of"):
        nablam.compile("", backend="gpu")
    with pytest.warns(UserWarning, match="None"):
        nablam.compile("let f = function Some x -> x")
    with pytest.raises(AttributeError, match="defines no `f`"):
        _ = nablam.compile("").f


@pytest.mark.parametrize("ad", STRATEGIES)
def test_scipy_minimises_with_the_gradient(ad):
    loss = nablam.value_and_grad(nablam.compile(SOURCE, ad=ad).rosenbrock)
    found = scipy.optimize.minimize(loss, np.zeros(3), args=(100,), jac=True)
    assert found.x == pytest.approx(np.ones(3), abs=1e-5)


def test_the_derivatives_agree_with_scipys(m):
    x, v = np.array([0.3, -1.2, 2.0]), np.array([1.0, 2.0, -0.5])
    value, slope, curvature = scipy.optimize.rosen(x), scipy.optimize.rosen_der(x), scipy.optimize.rosen_hess(x)
    assert nablam.jacobian(nablam.grad(m.rosenbrock))(x, 100) == pytest.approx(curvature)
    assert nablam.hvp(m.rosenbrock)(x, v, 100) == pytest.approx(curvature @ v)
    assert nablam.jvp(m.rosenbrock)(x, v, 100) == pytest.approx((value, slope @ v))
    assert nablam.vjp(m.rosenbrock)(x, 2.0, 100)[1] == pytest.approx(2 * slope)


def test_every_stage_has_text_that_checks_and_its_ir():
    stages = nablam.grad(nablam.compile(SOURCE).energy).stages(Variant("Empty"))
    assert {"parse", "mono", "defun", "ad", "final"} <= set(stages)
    assert isinstance(stages["final"].ir, Program)
    for stage in stages.values():
        typed(stage.text)
    assert "caller in Python" in run(stages["final"].text).error.message


def test_a_pickle_needs_no_file(tmp_path):
    (tmp_path / "a.nab").write_text('let one = 1.0 #use "b.nab" let f x = g x + one')
    (tmp_path / "b.nab").write_text("let g x = one * x * x")
    pickled = pickle.dumps(nablam.grad(nablam.load(tmp_path / "a.nab").f))
    (tmp_path / "b.nab").unlink()
    assert pickle.loads(pickled)(3.0) == 6.0
    assert pickle.loads(pickled) is pickle.loads(pickled)


def test_pools_spread_calls(m):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(m.depth, range(5000, 5040))) == list(range(5000, 5040))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(m.square, [1.0, 2.0, 3.0])) == [1, 4, 9]


def test_native_calls_and_their_faults_stay_apart_in_threads(c_compiler):
    m = nablam.compile('let echo (v : float array) text i = (v.(i), v, text ^ "!")', backend="c")

    def echo(n):
        with pytest.raises(nablam.Error, match=f"index {n} is out of bounds"):
            m.echo(np.arange(n), "", n)
        last, vector, text = m.echo(np.arange(n), "θ" * n, n - 1)
        return last == n - 1 and vector.tolist() == list(range(n)) and text == "θ" * n + "!"

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(echo, range(1, 200)))
    assert "give_float(" in m.echo.stages([1.0], "", 0)["c"].text


def test_depth_needs_no_help_and_the_command_no_numpy():
    script = f"""
import sys, nablam, nablam.cli
assert "numpy" not in sys.modules
m = nablam.compile({SOURCE!r})
print(m.depth(20000), m.energy(m.comb(5000)), sys.getrecursionlimit())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "20000 5000.0 1000\n", done.stderr


RECORDS = """
type layer = { weights : float array; mutable bias : float; name : string }
type 'a shape = Circle of { radius : 'a } | Point
exception Negative of float
module Vec = struct
  type t = { x : float; y : float }
  type side = Left | Right of int
  let scale k v = { x = k * v.x; y = k * v.y }
  let count = function Left -> 0 | Right n -> n
end
let output layer x = dot layer.weights x * layer.bias
let radius = function Circle c -> c.radius | Point -> 0.0
let same x = x
let next c = Char.chr (Char.code c + 1)
let root x = if x < 0.0 then raise (Negative x) else sqrt x
"""


def test_records_and_characters_cross(backend):
    m, layer = nablam.compile(RECORDS, backend), {"name": "a", "bias": 2, "weights": [1.0, 3.0]}
    for given in (layer, namedtuple("Layer", layer)(**layer), make_dataclass("Layer", layer)(**layer)):
        slope = nablam.grad(m.output)(given, [1.0, 1.0])
        assert isinstance(slope, nablam.Record) and (slope.weights.tolist(), slope["bias"]) == ([2, 2], 4)
    assert pickle.loads(pickle.dumps(m.same({"y": 1, "x": 2}))) == m.Vec.scale(k=2, v={"x": 1, "y": 0.5})
    assert nablam.grad(m.radius)(m.Circle({"radius": 3})) == m.Circle({"radius": 1.0})
    assert (m.next("a"), m.Vec.count(m.Vec.Right(2))) == ("b", 2)
    with pytest.raises(TypeError, match="`layer` must be a record with the fields weights, bias, name"):
        m.output({"bias": 1.0}, [])
    with pytest.raises(TypeError, match=re.escape("`layer.weights[0]` must be of type float")):
        m.output(layer | {"weights": ["1"]}, [])
    with pytest.raises(nablam.Error, match=r"<source>:15:.*Negative \(-1.0\)"):
        m.root(-1.0)


def test_ragged_arrays_are_stacked_as_far_as_they_can_be(m):
    back = nablam.compile("let f (a : int array array array) = a").f([[[1, 2], [3, 4]], [[5], []], []])
    assert [back[0].tolist(), [row.tolist() for row in back[1]], back[2].shape] == [[[1, 2], [3, 4]], [[5], []], (0, 0)]


def cubic(t, y, k):
    return t * k * y**3


@pytest.mark.parametrize("f", [cubic, nablam.compile("let f t y k = t * k * y ** 3.0").f], ids=["python", "nablam"])
def test_argnums_chooses_the_arguments(f):
    assert nablam.grad(f, 1)(2.0, 1.0, 5.0) == nablam.diff(f, argnums=-2)(2.0, 1.0, 5.0) == 30
    assert nablam.value_and_grad(f, (2, 0))(2.0, 1.0, 5.0) == (10, (2, 5))
    assert nablam.jvp(f, (0, 1))(2.0, 1.0, (1.0, 1.0), 5.0) == (10, 35)
    assert nablam.vjp(f, 1)(2.0, 1.0, cotangent=2.0, k=5.0) == (10, 60)
    assert nablam.hvp(f, 1)(2.0, 1.0, 1.0, 5.0) == 60
    assert np.ravel(nablam.hessian(f, (1, 2))(2.0, 1.0, 5.0)).tolist() == [60, 6, 6, 0]
    for wrong in (3, (0, 0), (), 0.5):
        with pytest.raises(TypeError, match="`argnums`"):
            nablam.grad(f, wrong)


def test_a_backpropagator_sees_the_values_of_its_own_run():
    x, scale = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    y, back = nablam.pullback(lambda v: scale * v**2)(x)
    x[:], scale[:] = 0, 0
    assert (y.tolist(), back([1, 0]).tolist(), back(np.ones(2)).tolist()) == ([3, 16], [6, 0], [6, 16])
    assert nablam.grad(lambda v: nablam.pullback(np.sin)(v)[1](v).sum())(np.zeros(2)).tolist() == [1, 1]
    assert nablam.pullback(nablam.compile(SOURCE).square)(3.0)[1](2) == 12


def test_a_checkpoint_that_saves_nothing_warns():
    m = nablam.compile("let f x = checkpoint (fun x -> print x; sin x) x")
    with pytest.warns(UserWarning, match="checkpoint"):
        assert nablam.grad(m.f)(0.0) == 1
