import pytest

from tests.store.support import Rig


@pytest.fixture
async def rig(transactional_db):
    rig = await Rig().start()
    yield rig
    rig.stop()


@pytest.fixture(autouse=True)
def no_limits(settings):
    settings.UNBROKEN = {"MAX_ACTIVE_PER_USER": 0, "MAX_STARTS_PER_MINUTE": 0}
