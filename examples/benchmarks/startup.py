"""How long `nablam eval '1 + 1'` takes, beside a Python that only imports the two libraries that it rests on.

The two run in turn, so that both meet the same load. A missed target gives the exit status 1.
"""

import statistics
import sys

from measure import NABLAM, execute

ROUNDS, TARGET = 15, 3.5


def main() -> None:
    ours, theirs = [], []
    for _ in range(1 + ROUNDS):  # The first round fills the caches of bytecode and of the parser, and does not count.
        printed, cost = execute(*NABLAM, "eval", "1 + 1")
        if printed != "2\n":
            sys.exit(f"1 + 1 gives {printed!r}")
        ours.append(cost.seconds)
        theirs.append(execute(sys.executable, "-c", "import lark, attrs")[1].seconds)
    nablam, python = statistics.median(ours[1:]), statistics.median(theirs[1:])
    ratio = nablam / python
    print(f"nablam eval '1 + 1'             {nablam:.3f} s")
    print(f"python -c 'import lark, attrs'  {python:.3f} s")
    print(f"ratio {ratio:.2f}, at most {TARGET}: {'met' if ratio <= TARGET else 'missed'}")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main()
