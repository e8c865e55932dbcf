import pytest
from tiny_backbones import write_backbone


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbones") / "tiny")
