"""The strategy `pullback`: reverse mode in which a function returns its result and a backpropagator.

Adjoints of variables and tuples travel by value, so scalar code makes no ref.

    let f x = x * sin x    becomes    let f_forward x =
                                        let s = sin x in
                                        let f_back d_y = times s d_y + times (cos x) (times x d_y) in
                                        (x * s, f_back)

`prepare` turns local refs into variables and counted recursion into loops. `layout` gives a home to the adjoints of
floats in arrays, refs and variants. `reverse` writes both passes, with a file each for `places`, `branches`, `loops`
and `calls`, and `residuals` picks what the first pass keeps for the second.
"""

from nablam.lang.core import Program
from nablam.passes.ad.activity import analyse
from nablam.passes.ad.pullback.prepare import prepare
from nablam.passes.ad.pullback.reverse import reverse


def pull_back(program: Program) -> Program:
    """Needs expanded calls of `vjp`, with their own copy of what they reach."""
    return reverse(analyse(prepare(program)))
