"""What a call from Python costs, in processor time, beside the same work in NumPy."""

import time
import timeit
from functools import partial

import numpy as np

import nablam

SOURCE = "let square x = x * x  let total v = sum v"


def microseconds(function, argument, calls):
    function(argument)
    return (
        min(timeit.repeat(partial(function, argument), timer=time.process_time, number=calls, repeat=9)) / calls * 1e6
    )


native, interpreted = nablam.compile(SOURCE, backend="c"), nablam.compile(SOURCE)
for name, ours, theirs, argument, calls in [
    ("a float, native", native.square, np.square, 1.5, 5000),
    ("a float, interpreted", interpreted.square, np.square, 1.5, 1000),
    ("a million floats, native", native.total, np.sum, np.ones(10**6), 3),
]:
    print(f"{name}: {microseconds(ours, argument, calls):.1f} µs; NumPy {microseconds(theirs, argument, calls):.1f} µs")
