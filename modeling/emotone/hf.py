"""Importing this registers emotone's models with the Auto classes and `pipeline("audio-classification")`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from emotone.audio import SAMPLING_RATE, Recording
from emotone.errors import EmotoneError, needs_extra
from emotone.inference.inputs import predict_all, several, unwrap
from emotone.inference.results import Prediction
from emotone.inference.scoring import Scorer
from emotone.inference.windows import Job

with needs_extra("torch", "emotone.hf"):
    import numpy as np
    import torch
    from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, AutoModelForAudioClassification
    from transformers.pipelines import PIPELINE_REGISTRY, _resolve_impl
    from transformers.pipelines.audio_classification import AudioClassificationPipeline

    from emotone.inference.torch_engine import TorchEngine, prepare
    from emotone.inference.twin import OnnxTwin
    from emotone.models import FAMILIES, MelForAudioClassification, SeteabConfig, SeteabModel

TASK = "audio-classification"
DEFAULT_BATCH_SIZE = 16
OPTIONS = ("top_k", "function_to_apply", "sampling_rate")


class EmotionPipeline(AudioClassificationPipeline):
    """The stock pipeline's results, through the decoding and windows that `Recognizer` uses.

    It gives every label unless `top_k` is set. A bare array is 16 kHz unless `sampling_rate` is given.
    """

    def __init__(
        self, model: Any, *args: Any, top_k: int | None = None, device: Any = None, **kwargs: Any
    ) -> None:
        # Unasked, transformers takes an Apple GPU, which lacks float64 and is slower here than the graph.
        is_placed = model.device.type != "cpu" or getattr(model, "hf_device_map", None)
        if device is None and not is_placed and torch.backends.mps.is_available():
            device = "cpu"
        super().__init__(model, *args, top_k=top_k, device=device, **kwargs)  # type: ignore[no-untyped-call]
        needed = FAMILIES[model.config.model_type][1]
        if getattr(self.feature_extractor, "model_input_names", None) != needed.model_input_names:
            raise EmotoneError(
                f"A {type(self.feature_extractor).__name__} does not give what this model reads. "
                f"Pass a {needed.__name__}, or leave out feature_extractor."
            )
        if isinstance(self.model, MelForAudioClassification):
            self.model.check_extractor(self.feature_extractor)
        self._twin = OnnxTwin(self.model.eval())
        # Beside a graph, torch runs only a model that is being changed, and packed weights would go stale.
        if not (self._twin.has_graph and self.model.device.type == "cpu"):
            prepare(self.model)

    def _sanitize_parameters(self, **options: Any) -> Any:  # type: ignore[override]
        if unknown := sorted(options.keys() - set(OPTIONS)):  # sample_rate= must not pass unheard
            raise EmotoneError(
                f"The pipeline has no option {unknown[0]}. It takes batch_size, {', '.join(OPTIONS)}."
            )
        if options.get("function_to_apply") not in (None, "softmax", "none"):
            raise EmotoneError("An emotone model's labels exclude each other. Use 'softmax' or 'none'.")
        if options.get("top_k") is not None and options["top_k"] < 1:
            raise EmotoneError(f"top_k is {options['top_k']}. Give 1 or more, or None for every label.")
        return {}, {}, options

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:  # type: ignore[override]
        """`[{"label", "score"}, ...]` for a recording; a list of those for a list or a folder.

        As in the stock pipeline, a generator or a dataset gives an iterator.
        """
        kwargs.pop("num_workers", None)
        options = self._postprocess_params | self._sanitize_parameters(**kwargs)[2]
        sources = several(inputs)
        results = self._classify([inputs] if sources is None else sources, batch_size, **options)
        if sources is None:
            return next(results)
        return list(results) if isinstance(sources, Sequence) or hasattr(sources, "dtype") else results

    def _classify(
        self, sources: Any, batch_size: int | None, sampling_rate: int | None = None, **options: Any
    ) -> Iterator[list[dict[str, Any]]]:
        config = self.model.config
        parts = self.model, self.feature_extractor
        engine = self._twin.engine_for(*parts) or TorchEngine(*parts)
        job = Job(Scorer(engine, config.labels, config.trim_silence, sensitivity=config.voice_sensitivity))
        recordings = (
            Recording(source, sampling_rate or _conventional_rate(source), number)
            for number, source in enumerate(sources)
        )
        for outcome in predict_all(job, recordings, batch_size or self._batch_size or DEFAULT_BATCH_SIZE, 1):
            yield _ranked(unwrap(outcome)[0], **options)


def _conventional_rate(source: Any) -> int | None:
    """A dictionary is no bare array: without `sampling_rate` it has lost its rate, or misspelled the key."""
    return None if isinstance(source, Mapping) else SAMPLING_RATE


def _ranked(
    prediction: Prediction, top_k: int | None = None, function_to_apply: str | None = None
) -> list[dict[str, Any]]:
    ranked = sorted(prediction.scores.items(), key=lambda item: -item[1])[:top_k]
    if function_to_apply == "none":  # the models' logits are log-probabilities
        ranked = [(label, float(np.log(max(score, 1e-38)))) for label, score in ranked]
    return [{"label": label, "score": score} for label, score in ranked]


def _register() -> None:
    for model_type, (config_class, extractor_class, model_class) in FAMILIES.items():
        AutoConfig.register(model_type, config_class, exist_ok=True)
        AutoFeatureExtractor.register(config_class, extractor_class, exist_ok=True)
        AutoModelForAudioClassification.register(config_class, model_class, exist_ok=True)
    AutoModel.register(SeteabConfig, SeteabModel, exist_ok=True)

    # `register_pipeline` would take over other people's models, and write itself into their configs.
    task = PIPELINE_REGISTRY.supported_tasks[TASK]
    previous: Any = _resolve_impl(task["impl"])

    class ChoosePipeline(previous):  # type: ignore[misc]
        def __new__(cls, model: Any, *args: Any, **kwargs: Any) -> Any:
            chosen = EmotionPipeline if model.config.model_type in FAMILIES else previous
            return chosen(model, *args, **kwargs)

    task["impl"] = ChoosePipeline


_register()
