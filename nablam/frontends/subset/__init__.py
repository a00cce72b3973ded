"""Translation of a subset of Python to Nablam text.

    def f(x, n):                    let f (x : float) (n : int) =
        total = 0                     let total = ref 0.0 in
        for i in range(n):            for i = 0 to max n 0 - 1 do
            total += x / (i + 1)        total := !total + divide x (float (add_int i 1))
        return total                  done;
                                      !total

`definition` reads a function, and `variables` finds its variables and refuses syntax outside the subset. `program`
then runs `statements` and `expressions` over it until the `types` stop growing. `python.nab` is Python's arithmetic.
"""
