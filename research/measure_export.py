"""An exported file's UA on a corpus's test speakers: python -m research.measure_export FILE --corpus NAME"""

import json
from pathlib import Path

import numpy as np

from emotone.cli import run
from emotone.cli.options import Corpus, Data
from emotone.corpora import DataSource, label_names, load_data, make_splits, waveforms
from emotone.evaluation.metrics import score


def measure_export(file: Path, data: Data = None, corpus: Corpus = None) -> None:
    import onnxruntime  # after emotone, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(file, options)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    clips = make_splits(load_data(DataSource(data, corpus)))["test"]
    answers = {row: session.run(None, {"waveform": clip[None]})[0][0] for row, clip in waveforms(clips)}
    references = np.array([labels.index(label) for label in label_names(clips)])
    ua = score(references, np.stack([answers[row] for row in range(len(clips))]))["ua"]
    print(f"{file.name}: {file.stat().st_size / 1e6:.1f} MB, UA {ua:.1%} on {len(clips)} clips")


if __name__ == "__main__":
    run(measure_export)
