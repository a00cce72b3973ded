"""The strategy `pullback`: reverse mode in which a function returns its result and a backpropagator.

Adjoints of variables and tuples travel by value, so scalar code makes no ref.

    let f x = x * sin x    becomes    let f_forward x =
                                        let s = sin x in
                                        let f_back d_y = times s d_y + times (cos x) (times x d_y) in
                                        (x * s, f_back)

`prepare` inlines calls, and so finds more local refs and counted loops. `layout` gives a home to the adjoints of
floats in arrays, refs and variants. `reverse` writes both passes, with a file each for `places`, `branches`, `loops`
and `calls`. They share a `writer`, which keeps the `adjoints`. `scopes` reverses one block, `residuals` picks what
the first pass keeps for the second, and `slots` where.
"""
