import shutil

import pytest


@pytest.fixture(scope="module")
def native():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")


@pytest.fixture(scope="module", params=["interp", pytest.param("c", marks=pytest.mark.slow)])
def backend(request):
    if request.param == "c":
        request.getfixturevalue("native")
    return request.param
