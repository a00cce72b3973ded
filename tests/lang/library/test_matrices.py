"""Linear systems and factorisations along a line through their inputs, against mpmath, in every mode."""

import mpmath
import pytest
from support import failure, output

A = [
    [1.0, 2.0, 0.5],
    [3.0, 14.0, -1.0],
    [-0.5, 1.0, 3.0],
]  # It needs pivoting, and its lower half is positive definite.
D = [[0.3, -0.2, 0.1], [0.4, 0.1, -0.3], [0.2, 0.5, -0.1]]
B, W = [1.0, -2.0, 0.5], [0.7, 0.2, -1.1]


def masked(a, keep):
    return mpmath.matrix([[a[i, j] * keep(i, j) for j in range(3)] for i in range(3)])


def weighed(x):
    return mpmath.fdot(x, W)


def cholesky(a):
    return mpmath.cholesky(masked(a, int.__ge__) + masked(a, int.__gt__).T)


FUNCTIONS = {
    "dot w (solve a b)": lambda a, b: weighed(mpmath.lu_solve(a, b)),
    "dot w (solve_many a [|for i < 3 -> [|b.(i); 1.0; w.(i)|]|]).(1)": lambda a, b: weighed(
        [mpmath.lu_solve(a, column)[1] for column in (b, [1, 1, 1], W)]
    ),
    "dot w (solve_triangular a b)": lambda a, b: weighed(mpmath.lu_solve(masked(a, int.__ge__), b)),
    "dot w (solve_upper_triangular a b)": lambda a, b: weighed(mpmath.lu_solve(masked(a, int.__le__), b)),
    "logdet [|a.(1); a.(0); a.(2)|]": lambda a, _: mpmath.log(abs(mpmath.det(a))),
    "dot w (matvec (cholesky a) b)": lambda a, b: weighed(cholesky(a) * b),
}
MODES = {
    "f 0.0": [0],
    "grad f 0.0": [1],
    "diff f 0.0": [1],
    "diff (grad f) 0.0": [2],
    "grad (grad f) 0.0": [2],
    "derivatives f 0.0 3": [0, 1, 2, 3],
    "derivatives (grad f) 0.0 2": [1, 2, 3],
    "grad (fun t -> (derivatives f t 2).(2)) 0.0": [3],
}


def literal(value):
    return str(value).replace("[", "[|").replace("]", "|]").replace(",", ";")


SLOW = [pytest.param({"ad": ad}, marks=pytest.mark.slow) for ad in ("auto", "ref", "cps", "tower")]


@pytest.mark.parametrize("options", [{"until": "mono"}, *SLOW], ids=str)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_order(function, options):
    def along(t):
        return FUNCTIONS[function](mpmath.matrix(A) + t * mpmath.matrix(D), mpmath.matrix(B) * (1 + t))

    text = f"""let w = {literal(W)}
               let f t = let a = axpy t {literal(D)} {literal(A)} and b = axpy t {literal(B)} {literal(B)} in {function}
               let () = print (flatten ({", ".join(MODES)}))"""
    with mpmath.workdps(40):
        wanted = [float(mpmath.diff(along, 0, order)) for orders in MODES.values() for order in orders]
    assert [*map(float, output(text, **options).strip("[|]").split(";"))] == pytest.approx(wanted, rel=1e-11)


def test_matrices_that_are_singular_empty_or_indefinite():
    text = """let flat = [|[|0.0; 1.0|]; [|0.0; 2.0|]|] and swap = [|[|0.0; 2.0|]; [|1.0; 0.0|]|]
              let () = print (logdet flat, det_sign flat, det_sign swap,
                              logdet [||], solve [||] [||], cholesky [|[|-1.0|]|])"""
    assert output(text, "mono") == "(-inf, 0.0, -1.0, 0.0, [||], [|[|nan|]|])"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cholesky [|[|1.0; 2.0|]|]", "differ in length"),
        ("solve [|[|1.0|]|] [||]", "differ in length"),
        ("solve_triangular [|[|1.0; 2.0|]; [|0.0; 1.0|]|] [|1.0; 1.0|]", "solve_upper_triangular"),
    ],
)
def test_a_matrix_of_the_wrong_shape_is_refused(text, message):
    assert message in failure(f"print ({text})", "mono").message
