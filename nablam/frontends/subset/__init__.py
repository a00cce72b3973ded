"""Translation of a subset of Python, with NumPy, to Nablam's syntax tree.

    def f(x, n):                    let f (x : float) (n : int) =
        total = 0                     let total = ref 0.0 in
        for i in range(n):            for i = 0 to max 0 n - 1 do
            total += x / (i + 1)        total := !total + divide x (float (add_int i 1))
        return total                  done;
                                      !total

`definition` reads a function, and `scopes` finds its variables. `program` then runs `statements`, `expressions` and
`calls` over it, all of which write through a `writer`, until the `kinds` stop growing. `operators`, `indexing` and
`functions/` say what each operation means for `scalars`, `lists` and `arrays`. `python.nab` and `numpy.nab` have what
they need at run time, beside the library's tensors.
"""
