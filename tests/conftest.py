import pytest


@pytest.fixture(params=["numpy", "native", "compiled"])
def backend(request):
    return request.param
