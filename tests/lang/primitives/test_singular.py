"""With `--fast-math`, a singular matrix is left to the loops."""

import pytest
from support import run


@pytest.mark.parametrize("seed", range(3))
def test_a_singular_matrix_has_no_finite_answer(seed):
    text = f"""let a = Array.init 33 (fun i -> Array.init 33 (fun j -> sin (float ({seed} + i * i * j + j * j))))
      ;; a.(20) <- a.(3); print (logdet a); print (Float.is_finite (sum (solve a a.(0))))"""
    assert run(text, fast_math=True).output.split() == ["-inf", "false"]
