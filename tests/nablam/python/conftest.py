import pytest


@pytest.fixture(scope="module", params=["interp"])
def backend(request):
    return request.param
