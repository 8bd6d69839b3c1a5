import pytest

from tests.rig import running


@pytest.fixture
def rig(tmp_path):
    with running(tmp_path) as made:
        yield made
