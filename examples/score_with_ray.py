"""Score a folder with Ray Data, on this machine or a cluster that shares it. Needs `pip install "ray[data]"`.

python examples/score_with_ray.py FOLDER OUTPUT_FOLDER

It is tested on one machine. As it starts, Ray itself asks cloud metadata services about the machine.
"""

import sys
from pathlib import Path

import pyarrow as pa

from emotone import EmotoneError, Recognizer
from emotone.audio import find_audio

COLUMNS = pa.schema({"file": pa.string(), "label": pa.string(), "score": pa.float32(), "error": pa.string()})


class Score:
    """Ray makes one in each worker."""

    def __init__(self):
        self.recognizer = Recognizer(threads=1)

    def __call__(self, batch):
        rows = [
            {"file": file, "error": str(outcome)}
            if isinstance(outcome, EmotoneError)
            else {"file": file, "label": outcome[0].label, "score": outcome[0].score}
            for file, outcome in zip(batch["file"], self.recognizer.predict_each(batch["file"]), strict=True)
        ]
        return pa.Table.from_pylist(rows, COLUMNS)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    import ray

    folder, output = (Path(argument).resolve() for argument in sys.argv[1:])
    files = ray.data.from_items([{"file": str(file)} for file in find_audio(folder)])
    files.map_batches(Score, batch_size=64, compute=ray.data.ActorPoolStrategy()).write_parquet(
        output, mode="error"
    )
