import pytest

from tests.support.stack import Stack


@pytest.fixture(scope="module")
def stack(sandbox, tmp_path_factory):
    with Stack(sandbox, tmp_path_factory.mktemp("stack")) as running:
        yield running
