"""The models on a GPU, against the stock pipeline on the same GPU."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from emotone import EmotoneError, Recognizer
from emotone.audio import SAMPLING_RATE
from emotone.checkpoint import load_model
from emotone.models import HybridConfig, HybridFeatureExtractor, HybridForAudioClassification
from emotone.models.configuration_emotone import label_options
from emotone.models.feature_extraction_seteab import log_mel_on
from emotone.training import load_recipe
from research.speed import peers
from research.speed.material import LABELS, speech
from research.speed.measuring import Setting, Timing, side_by_side

STOCK = "the stock pipeline on the GPU"


def save_paper_hybrid(folder: Path) -> Path:
    """With random weights, and without the trimming, which runs on the processor."""
    options = {name: value for name, value in load_recipe("paper-hybrid").model.items() if name != "type"}
    config = HybridConfig(**options | {"trim_silence": False}, **label_options(list(LABELS)))
    config.acoustic_config = transformers.Wav2Vec2Config()
    config.semantic_config = transformers.WhisperConfig(**peers.WHISPER_SMALL)
    for part in (HybridForAudioClassification(config), HybridFeatureExtractor(shortens_pauses=False)):
        part.save_pretrained(folder)
    return folder


def gpu(setting: Setting) -> Iterator[Timing]:
    if not torch.cuda.is_available():
        raise EmotoneError("The case gpu needs a GPU, and torch finds none.")
    clip, count, stock = speech(2), setting.size(1024, 8), peers.stock_pipeline("cuda")
    theirs = side_by_side(3, one=partial(stock, clip), all=partial(stock, [clip] * count, batch_size=256))
    models = {"the paper's hybrid": save_paper_hybrid(setting.scratch), "`hybrid`": setting.hybrid}
    for name, model in (models | {"`compact`": "compact", "SETEAB": setting.model}).items():
        recognizer = Recognizer(model, device="cuda", bfloat16=True)
        engine = recognizer.scorer.engine
        ours = side_by_side(
            setting.size(3),
            one=partial(engine, [clip]),
            all=partial(engine, [clip] * count),
            whole=partial(recognizer.predict, [clip] * count, SAMPLING_RATE),
        )
        yield Timing(f"{name}, one clip of 2 s", ours["one"], STOCK, theirs["one"])
        yield Timing(f"{name}, {count:,} such clips", ours["all"], STOCK, theirs["all"])
        yield Timing("the same through `Recognizer`, finding the voice", ours["whole"], STOCK, theirs["all"])
    batch = torch.from_numpy(np.stack([clip] * count)).cuda()
    ours = side_by_side(3, all=partial(_on_gpu, load_model(setting.model)[0].cuda(), batch))
    yield Timing(f"SETEAB, {count:,} clips that are already on the GPU", ours["all"], STOCK, theirs["all"])


@torch.inference_mode()
def _on_gpu(model: Any, batch: torch.Tensor) -> torch.Tensor:
    features = log_mel_on(batch.device)(batch, None, model.config.normalization)
    with torch.autocast("cuda", torch.bfloat16):
        return model(features).logits.cpu()
