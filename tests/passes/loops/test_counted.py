"""Which recursions become loops. Each is run from 2 to 6, on a state that starts at 1."""

import pytest
from support import counted, stage

from nablam.lang import core as c

LOOPS = {
    "if i >= n then s else go (i + 1) n (s * i)": 120,
    "if n < i then s else go (i + 1) n (s * i)": 720,
    "if i = n then s + i else go (i + 1) n (s * i)": 126,
    "if n <= i then s + n else go i (n - 1) (s * n)": 362,
    "if i < n then (if i mod 2 = 0 then go (i + 1) n (s * i) else go (i + 1) n s) else s": 8,
    'if i < n then (if s > 999 then failwith "large" else go (i + 1) n (s + i)) else s': 15,
}
RECURSIONS = {
    "if i >= n then s else go (i + 2) n (s * i)": 8,
    "if i >= n then s else go (i + 1) (n - 1) (s * i)": 6,
    "if i >= n then s else if s > 5 then 0 else go (i + 1) n (s * i)": 0,
    "if i >= n then s else i * go (i + 1) n s": 120,
    "if i >= n then s else if s > 1 then go (i + 1) n s else go i n (s + 1)": 2,
    "if i >= n then s else go (i + 1) n (go (i + 1) n s + 1)": 16,
}


@pytest.mark.parametrize("body", LOOPS | RECURSIONS)
def test_only_one_whose_turns_are_known_at_its_start(body):
    program = stage(f"let rec go i n s = {body} ;; print (go 2 (int_of_string Sys.argv.(1)) 1)")
    assert int(counted(program, 6)[0]) == (LOOPS | RECURSIONS)[body]
    assert any(isinstance(b.operator, c.Loop) for b in c.walk(*program.bodies)) == (body in LOOPS)
