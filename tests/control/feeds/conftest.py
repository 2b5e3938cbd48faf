import pytest

from tests.support.folder import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
