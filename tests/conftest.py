import os
from pathlib import Path

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMOTONE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def sample_data():
    """Real clips in each corpus's own layout: cremad, emogator, emodb, ravdess and emobox."""
    if "EMOTONE_TEST_DATA" not in os.environ:
        pytest.skip("set EMOTONE_TEST_DATA to a folder of corpus samples to test on real recordings")
    return Path(os.environ["EMOTONE_TEST_DATA"])
