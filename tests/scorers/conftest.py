import pytest

from tests.scorers.harness import Scoring
from tests.support.provider import MockProvider


@pytest.fixture
def provider():
    with MockProvider() as mock:
        yield mock


@pytest.fixture
def scoring(provider, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    harness = Scoring(provider)
    yield harness
    harness.close()
    assert len(harness.meter.reserved) == len(harness.meter.settled)
