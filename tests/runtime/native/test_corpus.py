"""Programs with known output, on the C back end: a few by default, and all with --slow."""

import os
import re

import pytest
from support import ROOT, holds

PATHS = [path for folder in ("tests/programs", "examples") for path in sorted((ROOT / folder).rglob("*.nab"))]
TEXTS = {f"{path.parent.name}/{path.stem}": path.read_text(encoding="utf-8") for path in PATHS}
RUNNING = [
    name
    for name, text in TEXTS.items()
    if re.search(r"\(\* (=>|error: runtime)", text) and not re.search(r"error: (syntax|type|derivative)", text)
]
QUICK = ["closures/four_lambdas", "errors/index_under_grad", "language/int_wrap", "scale/tail_calls"]
# Between them, these have every kind of object and of control. The sanitizers run them too.
VARIED = [
    ("closures/stored_closures", "auto"),
    ("control/generators", "auto"),
    ("control/shift_in_loops", "auto"),
    ("derivatives/mixed_shapes", "auto"),
    ("derivatives/overwritten_cells", "cps"),
    ("derivatives/second_order_arrays", "ref"),
    ("derivatives/runtime_depth", "tower"),
    ("gradbench/det", "auto"),
    ("language/array_aliasing", "auto"),
    ("language/array_library", "auto"),
    ("language/comparison", "auto"),
    ("language/ieee_edges", "auto"),
    ("language/list_library", "auto"),
    ("scale/deep_recursion", "auto"),
    ("scale/long_list", "auto"),
]


@pytest.mark.parametrize("name", QUICK)
def test_a_few(build, name):
    holds(TEXTS[name], build(TEXTS[name]).native())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "ad"), VARIED)
def test_every_count_comes_back(build, monkeypatch, name, ad):
    monkeypatch.setenv("CC", os.environ.get("CC", "cc -O1") + " -DNO_POOLS")
    built = build(TEXTS[name], {"ad": ad})
    holds(TEXTS[name], built.native())
    assert built.execution.left == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RUNNING if name not in QUICK])
def test_all_the_others(build, name):
    holds(TEXTS[name], build(TEXTS[name]).native())
