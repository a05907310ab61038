import pytest

from scorewright.scorers.code import Tier
from scorewright.scorers.code.worker import syscalls
from tests.scorers.code.driver import Driver


@pytest.fixture(scope="session")
def machine_tiers():
    """The tiers that this kernel offers, found without the sandbox, so that a broken tier fails and is not skipped."""
    if not syscalls.supported():
        return [Tier.MONTY]
    try:
        syscalls.syscall("landlock_create_ruleset", 0, 0, 1)
    except OSError:
        return [Tier.SECCOMP, Tier.MONTY]
    return list(Tier)


@pytest.fixture(scope="module", params=list(Tier))
def tier(request, machine_tiers):
    if request.param not in machine_tiers:
        pytest.skip(f"this kernel lacks {request.param}")
    return request.param


@pytest.fixture(scope="module")
def each_tier(tier):
    with Driver(tier=tier) as driver:
        yield driver


@pytest.fixture(scope="module")
def strongest():
    with Driver() as driver:
        yield driver


@pytest.fixture(scope="module")
def landlock(machine_tiers, strongest):
    if Tier.LANDLOCK not in machine_tiers:
        pytest.skip("this kernel lacks Landlock")
    return strongest


@pytest.fixture(scope="module")
def real_python(machine_tiers, strongest):
    if Tier.SECCOMP not in machine_tiers:
        pytest.skip("this machine runs only Monty")
    return strongest
