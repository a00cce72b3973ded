"""Products and factorisations with `--fast-math`, against NumPy's own results and finite differences."""

import numpy as np
import pytest
from support import stage

from nablam.lang import core as c

TEXT = """
let n = int_of_string Sys.argv.(1) and odd = float_of_string Sys.argv.(2)
let x = Array.init n (fun i -> Array.init n (fun j -> if i + j = 0 then odd else sin (float (i * n + j * j))))
let f t =
  let m = Array.map (Array.map (fun v -> v * t)) x in
  let a = Array.mapi (fun i row -> Array.mapi (fun j v -> if i = j then v + 1.0 else v) row) (matmul m (transpose m)) in
  logdet a + sum (solve_triangular (cholesky a) x.(1)) + sum (solve_many a x).(2)
;; print (f 0.5); print (DERIVATIVE f 0.5)"""


def f(t, n=40):
    i, j = np.indices((n, n))
    x = np.sin(i * n + j * j)
    a = t * t * x @ x.T + np.eye(n)
    return np.linalg.slogdet(a)[1] + np.linalg.solve(np.linalg.cholesky(a), x[1]).sum() + np.linalg.solve(a, x)[2].sum()


def test_only_fast_math_uses_a_blas():
    text = "let a = Array.make_matrix (int_of_string Sys.argv.(1)) 2 1.0 ;; print (matmul a a).(0).(0)"
    used = [c.primitives_in(*stage(text, fast_math=fast).bodies) & {"_blas", "_by_blas"} for fast in (False, True)]
    assert used == [set(), {"_blas"}]


@pytest.mark.slow
@pytest.mark.parametrize(("derivative", "ad"), [("grad", "auto"), ("diff", "auto"), ("diff", "tower")])
def test_values_and_slopes(build, derivative, ad):
    built = build(TEXT.replace("DERIVATIVE", derivative), {"fast_math": True, "ad": ad})
    wanted = [f(0.5), (f(0.5 + 1e-6) - f(0.5 - 1e-6)) / 2e-6]
    for way in (built.native, built.interpreted)[: 1 + (derivative == "grad" and ad == "auto")]:
        assert list(map(float, way(40, 0).output.split())) == pytest.approx(wanted, rel=1e-7)
    assert built.native(40, "nan").output.split() == ["nan", "nan"]
