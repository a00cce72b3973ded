"""A seeded share of the random programs."""

from importlib import import_module

import pytest
from hypothesis import HealthCheck, Phase, given, note, reject, settings

from tests.fuzz.checks import EAGER_LANES, THRESHOLDS, Stages, Unfit, draw
from tests.fuzz.programs import programs


@pytest.mark.parametrize("seed", range(24))
def test_a_seeded_program(seed):
    program, checks = draw(seed, native=False)
    for check in checks:
        try:
            check(program)
        except Unfit as why:
            pytest.skip(str(why))


# Shrinking takes minutes here. The runner does it in seconds.
@settings(max_examples=8, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck)
@given(programs())
def test_the_odd_programs_that_hypothesis_finds(program):
    note(program.show())
    try:
        Stages("auto")(program)
    except Unfit:
        reject()


def test_the_thresholds_exist():
    for module, constant in (name.rsplit(".", 1) for name in (*THRESHOLDS, *EAGER_LANES)):
        assert getattr(import_module(f"nablam.{module}"), constant) > 1
