import pytest

from nablam.driver import room

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with room():
        return (yield)
