"""Which refs become variables. Each program has `r = ref 1` and `n = 3`, and prints `!r`."""

import pytest
from support import counted, stage

VARIABLES = {
    "for i = 1 to n do r := !r * 2 done": 8,
    "while !r < 10 * n do r := !r * 2 done": 32,
    "while (r := !r + 1; !r < n) do () done": 3,
    "for i = 1 to n do if i <> 2 then for _ = 1 to i do incr r done done": 5,
    "if n > 5 then r := 0 else if n > 2 then r := 7": 7,
}
CELLS = {
    "let rec bump k = if k > 0 then (bump (k - 1); r := !r * k) in bump n": 6,
    "let other = [|r; r|] in other.(n - 2) := 9": 9,
    'print_string [|for _ < n -> (incr r; "")|].(n - 1)': 4,
}


@pytest.mark.parametrize("use", VARIABLES | CELLS)
def test_only_one_that_stays_in_its_function(use):
    printed, counts = counted(stage(f"let n = int_of_string Sys.argv.(1) in let r = ref 1 in ({use}); print !r"), 3)
    assert (int(printed), counts["refs"]) == ((VARIABLES | CELLS)[use], use in CELLS)
