import copy
import inspect
import math
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from support import output

import nablam

SAMPLES = str(Path(__file__).with_name("samples.py"))


def samples(translate):
    namespace = {"translate": translate}
    exec(compile(Path(SAMPLES).read_text(encoding="utf-8"), SAMPLES, "exec"), namespace)
    return namespace


PYTHON = samples(lambda f: f)
NAMES = [name for name, f in PYTHON.items() if inspect.isfunction(f) and name[0] != "_" and name != "translate"]


@pytest.fixture(scope="module")
def translated():
    return samples(nablam.function)


def draw(name, rng):
    def real():
        return rng.choice([rng.uniform(-5, 5), rng.uniform(-1, 1), rng.randint(-4, 4) / 2])

    if name in "vw":
        return np.array([real() for _ in range(4)])
    if name == "m":
        return np.array([[real() for _ in range(3)] for _ in range(2)])
    return rng.randint(0, 5) if name == "n" else rng.randint(-6, 6) if name in "ij" else real()


def assert_same(got, expected):
    if isinstance(expected, tuple | list | np.ndarray):
        assert isinstance(got, tuple) == isinstance(expected, tuple) and len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert isinstance(got, float) and got == pytest.approx(expected, rel=1e-13, abs=1e-14, nan_ok=True)
    else:
        assert got == expected and isinstance(got, bool) == isinstance(expected, bool)


def assert_agrees(function, python, arguments):
    """Whether Python gave a value. Where it raises, Nablam must."""
    try:
        expected = python(*copy.deepcopy(arguments))
    except (ArithmeticError, ValueError, IndexError, AssertionError):
        with pytest.raises(nablam.Error, match="runtime error"):
            function(*arguments)
        return False
    assert_same(function(*arguments), expected)
    return True


@pytest.mark.parametrize("name", NAMES)
def test_it_does_what_python_does(translated, name):
    rng, parameters = random.Random(name), inspect.signature(PYTHON[name]).parameters
    assert (
        sum(assert_agrees(translated[name], PYTHON[name], [draw(p, rng) for p in parameters]) for _ in range(60)) > 15
    )


def test_division_of_floats_is_pythons_to_the_bit():
    def divide(x, y):
        return x // y, x % y, min(x, y), max(x, y)

    function = nablam.function(divide)
    edges = [sign * x for x in (0.0, 5e-324, 0.1, 1.0, 3.0, 1e22, 1.7e308, math.inf, math.nan) for sign in (1, -1)]
    for x, y in [(x, y) for x in edges for y in edges if y]:
        assert repr(function(x, y)) == repr(divide(x, y))


@pytest.mark.parametrize(
    "python",
    [
        lambda i, j: i + j,
        lambda i, j: i - j,
        lambda i, j: i * j,
        lambda i, j: abs(i) % j,
        lambda i, j: i // j,
        lambda i, j: i ** (j % 64),
    ],
)
def test_an_int_is_exact_or_fails(python):
    function, edges = nablam.function(python), [-(2**63), -(2**32), -3, -1, 1, 2, 2**31, 3037000500, 2**63 - 1]
    for i, j in [(i, j) for i in edges for j in edges]:
        try:
            assert repr(function(i, j)) == repr(python(i, j))
        except nablam.Error as error:
            assert "more than 64 bits" in error.message and (abs(python(i, j)) >= 2**63 or i == -(2**63))


def test_an_int_that_is_held_as_a_float_is_not_rounded_unseen():
    function = nablam.function(lambda i, x: (i if x > 0 else x) * 3 % 2)
    assert function(7, 1.0) == 1
    for i in (2**53 + 1, 2**52 + 1):
        with pytest.raises(nablam.Error, match="held as a float"):
            function(i, 1.0)


def defined(tmp_path, body):
    path = tmp_path / "user.py"
    path.write_text(
        "import math, nablam, numpy as np\nDATA = [1.0]\ndef plain(x): return x\n@nablam.function\ndef f(x, v):\n"
        + "".join(f"    {line}\n" for line in body.split("\n")),
        encoding="utf-8",
    )
    namespace = {}
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("try: pass  # here\nfinally: pass", "`try` is outside the subset"),
        ("pass\nglobal DATA  # here", "`global` is outside"),
        ("yield x  # here", "`(yield x)` is outside"),
        ("θ = 1; return {θ}  # here", "`{θ}` is outside"),
        ("return (y for y in v)  # here", "an iterator must be used where it is made"),
        ("pairs = zip(v, v)  # here", "an iterator must be used where it is made"),
        ("if x < 0: y = 1\nreturn y  # here", "runtime error: `y` has no value"),
        ("for y in v[:0]: pass\nreturn y  # here", "runtime error: `y` has no value"),
        ("g = lambda: y  # here\ng()\ny = 1", "`y` has no value"),
        ("y = None if x > 0 else x\nreturn y + 1  # here", "runtime error: this is None"),
        ("return 2**64 + 100000000000000000000  # here", "more than 64 bits"),
        ("return np.linalg.eigvals(v)  # here", "`np.linalg.eigvals` is not a function that Nablam translates"),
        ("return np.random.rand(2)  # here", "`np.random.rand` is not a function"),
        ("return math.hypot(x, x, x)  # here", "too many positional arguments"),
        ("return plain(x, y=1)  # here", "unexpected keyword argument 'y'"),
        ("return nowhere  # here", "`nowhere` is not defined"),
        ("v.append(x)  # here", "the attribute `append` of an array of floats with 1 axis"),
        ("return [x] - [x]  # here", "does not take a list and a list"),
        ("if v: pass  # here", "runtime error: one number is needed here, but this array has 2"),
        ("return v[x]  # here", "an int is needed here, not a float"),
        ("return v[0, 0]  # here", "too many indices"),
        ("return v.sum(axis=1)  # here", "has no axis 1"),
        ("return v.sum(axis=len(v) - 2)  # here", "an axis must be a constant"),
        ("return v.astype(np.uint8)  # here", "the dtype uint8 is not translated"),
        ("a = np.arange(2)\na += v  # here", "a float cannot be stored so"),
        ("return v + np.ones(3)  # here", "runtime error: the shapes (2,) and (3,) do not broadcast"),
        ("return np.ones((3, 3)) @ v  # here", "runtime error: the shapes (3, 3) and (2,) do not fit a product"),
        ("return v[np.array([True])]  # here", "runtime error: the mask does not have the shape"),
        ("return np.linalg.inv(np.outer(v, v))  # here", "runtime error: the matrix is singular"),
        ("return np.linalg.cholesky(-np.diag(v))  # here", "runtime error: the matrix is not positive definite"),
        ("if x > 0:\n    raise ValueError('too large')  # here", "runtime error: ValueError: too large"),
        ("a = [x]\nfor y in a:  # here\n    if y > 0: a.append(-1)", "runtime error: a list has changed in length"),
        ("d = {'a': x}\ne = d\nd['a'] = 2  # here\nreturn e", "only the function that makes a dict"),
        ("return (x > 0) + (x > 1)  # here", "between two bools"),
        ("if x: return 1.0\nreturn 1.0, 2.0  # here", "a tuple of 2, where there is also a float"),
        ("a, b = 1, 2, 3  # here", "cannot be unpacked"),
        ("return f(x, v)  # here", "never returns"),
        ("return f((x, 1), v)  # here", "grow"),
        ("return nablam.grad(lambda y: (y, y))(x)  # here", "the result must be a float"),
        ("y = x - 1\nwhile y < 1:\n    y = 1 / y  # here", "runtime error: division by zero"),
        ("if x < 0: pass\nelif v[5]: pass  # here", "runtime error: index 5 is out of bounds"),
        ("return len(v) ** (0 - len(v))  # here", "runtime error: an int to a negative power"),
        ("return (-x) ** 0.5  # here", "runtime error: this power is no finite real number"),
    ],
)
def test_what_is_not_translated_is_refused_at_its_line(tmp_path, body, message):
    line = 6 + body[: body.index("# here")].count("\n")
    with pytest.raises(nablam.Error, match=rf"(?s)user\.py:{line}:.*{re.escape(message)}"):
        defined(tmp_path, body)(1.0, np.ones(2))


def test_wrong_uses_from_python():
    with pytest.raises(TypeError, match="the argument `x` must be an int or a float"):
        nablam.function(lambda x: x)(1j)
    with pytest.raises(TypeError, match="cannot find the source"):
        nablam.function(eval("lambda x: x"))
    with pytest.raises(TypeError, match="written in Python"):
        nablam.grad(math.sin)


@nablam.function
def rosenbrock(v, b=100):
    return sum(b * (v[i + 1] - v[i] ** 2) ** 2 + (1 - v[i]) ** 2 for i in range(len(v) - 1))


def test_derivatives_agree_with_scipys(backend):
    x, v = np.array([0.3, -1.2, 2.0]), np.array([1.0, 2.0, -0.5])
    f = nablam.function(rosenbrock.__wrapped__, backend=backend)
    value, slope, curvature = scipy.optimize.rosen(x), scipy.optimize.rosen_der(x), scipy.optimize.rosen_hess(x)
    assert_same(nablam.value_and_grad(f)(x, b=100), (value, slope))
    assert nablam.hessian(f)(x) == pytest.approx(curvature)
    assert nablam.hvp(f)(x, v) == pytest.approx(curvature @ v)
    assert nablam.jvp(f)([1, 2], [1, 0]) == (100, -400)
    assert nablam.vjp(f)(x, 2)[1] == pytest.approx(2 * slope)


@pytest.mark.parametrize(("name", "rest"), [("jumps", [1.0]), ("indexing", [2]), ("order", [])])
def test_jacobians_agree_with_finite_differences(translated, name, rest):
    def flat(value):
        return np.hstack([flat(part) for part in value]) if isinstance(value, tuple) else value

    v = np.array([0.7, -1.3, 2.1, -3.4])
    expected = scipy.optimize.approx_fprime(v, lambda v: flat(PYTHON[name](v.copy(), *rest)))
    assert nablam.jacobian(translated[name])(v, *rest) == pytest.approx(np.atleast_2d(expected), abs=1e-5)


def test_derivatives_nest_inside_and_outside():
    cube = nablam.grad(lambda x: x**3 + x % 2)

    @nablam.function
    def inner(x):
        slope = nablam.diff(lambda y: x + y)
        return x * slope(1) + cube(x) + nablam.grad(nablam.grad(math.sin))(x)

    assert nablam.grad(nablam.diff(cube))(2) == 6
    assert nablam.grad(inner)(1.5) == pytest.approx(1 + 6 * 1.5 - math.cos(1.5))


def test_the_source_is_a_program_of_its_own():
    function = nablam.function(rosenbrock.__wrapped__)
    assert output(f"{function.source} let () = print (rosenbrock [|2.0; 3.0|] 100.0)") == "101.0"
    gradient = nablam.grad(function)
    gradient([1.0], 1)
    assert output(f"{gradient.source} let () = print (grad_rosenbrock [|1.0; 2.0|] 100)") == "[|-400.0; 200.0|]"


def test_an_assigned_global_is_seen():
    scale = 2
    function = nablam.function(lambda x: scale * x)
    assert function(3) == 6
    scale = 0.5
    assert function(3) == 1.5


def test_a_pickle_carries_the_functions_that_it_calls(translated):
    assert pickle.loads(pickle.dumps(translated["is_even"]))(5) is False
    assert pickle.loads(pickle.dumps(nablam.grad(translated["partial_math"])))(4.0, 0) == pytest.approx(0.25 + 0.2)


@pytest.mark.parametrize("edited", ["x * 3.0 or x", "x + 2.0 or x", "x * 2.0 and x", "(lambda: 2)()"])
@pytest.mark.parametrize("before", ["", "\n"])
def test_a_file_that_was_edited_after_its_import_is_refused(tmp_path, edited, before):
    path, namespace = tmp_path / "user.py", {}
    exec(compile("def f(x):\n    return x * 2.0 or x\n", str(path), "exec"), namespace)
    path.write_text(f"{before}def f(x):\n    return {edited}\n")
    with pytest.raises(TypeError, match="has changed since Python read it"):
        nablam.grad(namespace["f"])


def test_an_assert_that_pytest_rewrote_is_no_edit():
    def positive(x):
        assert x > 0
        return math.log(x)

    assert nablam.grad(positive)(4.0) == 0.25


def test_a_derivative_in_a_loop_is_made_once():
    scale = 3.0
    made = [(nablam.grad(rosenbrock), nablam.grad(lambda x: scale * x), nablam.diff(_cube)) for _ in range(2)]
    assert all(first is second for first, second in zip(*made, strict=True))
    assert [nablam.grad(lambda x, k=k: k * x)(1.0) for k in (1.0, 2.0)] == [1, 2]


def _cube(x):
    return x**3
