"""Renew the embeddings by which `adapt` keeps ordinary speech neutral.

python -m research.embed_ordinary_speech ROOT

ROOT has a folder for each of `CLIPS`. Run it when a bundled speech model's weights change.
"""

from pathlib import Path

import numpy as np

from emotone import Recognizer
from emotone.audio import SAMPLING_RATE
from emotone.checkpoint import bundled_names, load_model, locate, read_config
from emotone.cli import run
from emotone.corpora import combine, load_corpus, survey, take, waveforms
from emotone.corpora.splits import listed_splits
from emotone.corpora.table import stratified_sample
from emotone.files import atomic
from emotone.labels import is_burst_model
from emotone.training.ordinary_speech import EMBEDDINGS, network_digest

# Read speech and conversation that bundled weights may learn from. Their test speakers are left out.
CLIPS = {"commonvoice": 120, "speechocean": 15, "sarawak": 25}
LONGEST_SAMPLES = 3 * SAMPLING_RATE


def embed_ordinary_speech(root: Path) -> None:
    clips = []
    for corpus, count in CLIPS.items():
        table = combine(load_corpus(corpus, root / corpus).values())
        sample, _ = survey(
            stratified_sample(take(table, np.flatnonzero(listed_splits(table) != "test")), count)
        )
        # From the middle, since the ends are often silence.
        for _, clip in waveforms(sample):
            start = max(len(clip) - LONGEST_SAMPLES, 0) // 2
            clips.append(clip[start : start + LONGEST_SAMPLES])
    embeddings, earlier = {}, dict(np.load(EMBEDDINGS)) if EMBEDDINGS.exists() else {}
    for name in bundled_names():
        if is_burst_model(read_config(locate(name))["labels"]):
            continue
        if (digest := network_digest(load_model(name)[0])) not in earlier:
            predictions = Recognizer(name).predict(clips, SAMPLING_RATE)
            voiced = [each.embedding for each in predictions if each.label != "no_voice"]
            earlier[digest] = np.array(voiced, np.float16)
        embeddings[digest] = earlier[digest]
        print(name, *embeddings[digest].shape)
    with atomic(EMBEDDINGS) as draft:
        np.savez_compressed(draft, **embeddings)


if __name__ == "__main__":
    run(embed_ordinary_speech)
