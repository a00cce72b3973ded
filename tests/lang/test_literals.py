import pytest

from nablam.lang.literals import read_float, read_int


@pytest.mark.parametrize("text", ["_1", "-_1", "+_1", "0x_f", "0_x1", "_", "_0b1", "0o_7", "1 ", "١"])
def test_what_is_no_int_literal_is_not_read(text):
    assert read_int(text) is None


def test_an_underscore_may_follow_a_digit():
    assert [read_int(text) for text in ("1_000", "-1_", "0xf_f", "0_1")] == [1000, -1, 255, 1]
    assert [read_float(text) for text in ("1_0.5", "1._5", "1_e1")] == [10.5, 1.5, 10.0]
