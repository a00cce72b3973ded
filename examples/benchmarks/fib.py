"""`fib.nab` in Python."""

import sys
import time


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


began = time.process_time()
print(fib(int(sys.argv[1])), time.process_time() - began)
