"""Another project's audio classifier, behind the same voice finder and windows as our own models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import CONFIG, ModelName, read_record, split_revision, without_progress_bars
from emotone.errors import EmotoneError, needs_extra
from emotone.inference.engines import Scores
from emotone.labels import VOICE

SHORTEST_INPUT = SAMPLING_RATE // 4  # Wav2Vec2 and its kin fail on a few hundred samples


def foreign_outputs(folder: Path) -> dict[str, list[str]]:
    """Its `labels` and `ratings`, without loading it. A regression's outputs are ratings."""
    config = read_record(folder, CONFIG)
    try:
        # transformers leaves out an id2label that is its default.
        numbered = {
            int(key): str(name) for key, name in config.get("id2label", {0: "LABEL_0", 1: "LABEL_1"}).items()
        }
    except (AttributeError, ValueError) as error:
        raise EmotoneError(f"{folder}: id2label in {CONFIG} cannot be read. Copy it again.") from error
    names = [numbered[key] for key in sorted(numbered)]
    if len(set(names)) < len(names):
        raise EmotoneError(f"{folder}: id2label in {CONFIG} has a name twice. Give each output its own.")
    if config.get("problem_type") == "regression" or len(names) == 1:
        return {"labels": [VOICE], "ratings": [name.lower() for name in names]}
    return {"labels": names, "ratings": []}


def check_foreign_precision(model: ModelName, int8: bool, bfloat16: bool) -> None:
    if int8 or bfloat16:
        asked = "int8" if int8 else "bfloat16"
        raise EmotoneError(f"{model} is not an emotone model, so it runs in float32. Leave out --{asked}.")


class ForeignEngine:
    """One clip at a time, since padding changes the answers of many such models."""

    def __init__(self, model: ModelName, folder: Path, device: str, threads: int | None) -> None:
        with needs_extra("torch", f"Running {model}, which is not an emotone model,"):
            from transformers import AutoFeatureExtractor, AutoModelForAudioClassification

            from emotone.inference.torch_engine import move_to

        # `folder` holds only those of a Hub model's files that one of ours would have.
        is_local = Path(model).expanduser().is_dir()
        name, revision = (folder, None) if is_local else split_revision(str(model))
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        try:
            with without_progress_bars():
                self.network, report = AutoModelForAudioClassification.from_pretrained(
                    name, output_loading_info=True, dtype="float32", **options
                )
            self.extractor = AutoFeatureExtractor.from_pretrained(name, **options)
        except Exception as error:  # transformers, safetensors and the Hub's client each raise their own
            raise EmotoneError(
                f"{model} cannot be loaded as an audio classifier. Give a model that runs in "
                f'pipeline("audio-classification") without remote code. The cause: {error}'
            ) from error
        # Wav2Vec2's mask embedding is used in training alone, and many checkpoints leave it out.
        if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
            raise EmotoneError(
                f"{model} lacks {len(missing)} tensors, such as {missing[0]}, so it answers at random. "
                "Give a model that was trained and saved as an audio classifier."
            )
        move_to(self.network.eval(), device)
        self._threads, self._rates = threads, bool(foreign_outputs(folder)["ratings"])

    def __call__(self, clips: Sequence[Waveform]) -> list[Scores]:
        return [self._score(clip) for clip in clips]

    def _score(self, clip: Waveform) -> Scores:
        """The embedding is the mean of the last layer over time."""
        import torch

        from emotone.inference.torch_engine import using_threads

        rate = self.extractor.sampling_rate
        clip = np.pad(clip, (0, max(0, SHORTEST_INPUT - len(clip))))
        if rate != SAMPLING_RATE:
            clip = soxr.resample(clip, SAMPLING_RATE, rate)
        batch = self.extractor(clip, sampling_rate=rate, return_tensors="pt").to(self.network.device)
        with torch.inference_mode(), using_threads(self._threads):
            output = self.network(**batch, output_hidden_states=True)
        logits, embedding = output.logits[0].cpu(), output.hidden_states[-1][0].mean(0).cpu().numpy()
        if self._rates:
            return Scores(np.ones(1), embedding, logits.numpy())
        return Scores(logits.softmax(-1).numpy(), embedding)
