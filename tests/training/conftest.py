import csv
import wave

import numpy as np
import pytest

from emotone.corpora import DataSource, load_data, make_splits
from tests.audio.recordings import babble


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    """A manifest of three easy classes, which differ in the pitch of a tone, by eight speakers."""
    folder, rng = tmp_path_factory.mktemp("calls"), np.random.default_rng(0)
    rows = [("audio", "label", "speaker")]
    for number, (label, pitch) in enumerate([("low", 200), ("middle", 900), ("high", 3500)] * 24):
        call = babble(pitch * rng.uniform(0.95, 1.05), rng.uniform(0.4, 0.6))
        with wave.open(str(folder / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((30_000 * call + rng.normal(0, 100, len(call))).astype("<i2").tobytes())
        rows.append((f"{number}.wav", label, f"s{number // 9}"))
    with (folder / "calls.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "calls.csv"


@pytest.fixture(scope="session")
def splits(calls):
    return make_splits(load_data(DataSource(str(calls))))
