"""Importing this registers emotone's models with the Auto classes and `pipeline("audio-classification")`."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from emotone.audio import SAMPLING_RATE, Recording
from emotone.audio.inputs import several
from emotone.checkpoint import PREPROCESSOR, WEIGHTS
from emotone.errors import EmotoneError, needs_extra
from emotone.inference.engines import Engine, OnnxEngine, open_onnx
from emotone.inference.predicting import Job, predict_all, unwrap
from emotone.inference.scoring import Scorer
from emotone.results import ranked

with needs_extra("torch", "emotone.hf"):
    import torch
    from numpy.typing import NDArray
    from safetensors.torch import load_file
    from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, AutoModelForAudioClassification
    from transformers.pipelines import PIPELINE_REGISTRY
    from transformers.pipelines.audio_classification import AudioClassificationPipeline

    from emotone.inference.torch_engine import TorchEngine
    from emotone.models import FAMILIES, SeteabConfig, SeteabModel

TASK = "audio-classification"
DEFAULT_BATCH_SIZE = 16
OPTIONS = ("top_k", "function_to_apply", "sampling_rate")
BOOKKEEPING = ("architectures", "auto_map", "dtype", "transformers_version")  # changes no answer
SMALL = 4096  # values in a tensor that is watched whole

Weights = dict[str, torch.Tensor]


class EmotionPipeline(AudioClassificationPipeline):
    """The stock pipeline's results, through the decoding and windows that `Recognizer` uses.

    It gives every label unless `top_k` is set. A bare array is 16 kHz unless `sampling_rate` is given.
    If the model gives ratings, each of a recording's entries also has them, under `ratings`.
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
        model.check_extractor(self.feature_extractor)
        self._twin = OnnxTwin(self.model.eval())
        # Beside a graph, torch runs only a model that is being changed, and packed weights would go stale.
        if not (self._twin.has_graph and self.model.device.type == "cpu"):
            model.accelerate()

    def _sanitize_parameters(self, **options: Any) -> Any:  # type: ignore[override]
        if unknown := sorted(options.keys() - set(OPTIONS)):  # sample_rate= must not be ignored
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

        As in the stock pipeline, a generator gives an iterator, and a dataset one that has a length.
        """
        kwargs.pop("num_workers", None)
        options = self._postprocess_params | self._sanitize_parameters(**kwargs)[2]
        sources = several(inputs)
        results = self._classify([inputs] if sources is None else sources, batch_size, **options)
        if sources is None:
            return next(results)
        if isinstance(sources, Sequence) or hasattr(sources, "dtype"):
            return list(results)
        return CountedResults(results, len(sources)) if isinstance(sources, Sized) else results

    def _classify(
        self, sources: Any, batch_size: int | None, sampling_rate: int | None = None, **options: Any
    ) -> Iterator[list[dict[str, Any]]]:
        config = self.model.config
        parts = self.model, self.feature_extractor
        engine = self._twin.engine_for(*parts) or TorchEngine(*parts)
        job = Job(
            Scorer(
                engine,
                config.labels,
                config.trim_silence,
                sensitivity=config.voice_sensitivity,
                ratings=config.ratings,
            )
        )
        recordings = (
            Recording(source, sampling_rate or _conventional_rate(source), number)
            for number, source in enumerate(sources)
        )
        for outcome in predict_all(job, recordings, batch_size or self._batch_size or DEFAULT_BATCH_SIZE, 1):
            yield ranked(unwrap(outcome)[0], **options)


class CountedResults(Iterator[Any]):
    """Results that are made as they are asked for, and whose number a progress bar can know."""

    def __init__(self, results: Iterator[Any], count: int) -> None:
        self._results, self._count = results, count

    def __next__(self) -> Any:
        return next(self._results)

    def __len__(self) -> int:
        return self._count


def _conventional_rate(source: Any) -> int | None:
    """A dictionary is no bare array: without `sampling_rate` it has lost its rate, or misspelled the key."""
    return None if isinstance(source, Mapping) else SAMPLING_RATE


def _register() -> None:
    for model_type, (config_class, extractor_class, model_class) in FAMILIES.items():
        AutoConfig.register(model_type, config_class, exist_ok=True)
        AutoFeatureExtractor.register(config_class, extractor_class, exist_ok=True)
        AutoModelForAudioClassification.register(config_class, model_class, exist_ok=True)
    AutoModel.register(SeteabConfig, SeteabModel, exist_ok=True)

    # `register_pipeline` would take over other people's models, and write itself into their configs.
    task = PIPELINE_REGISTRY.supported_tasks[TASK]
    previous: Any = pkgutil.resolve_name(task["impl"]) if isinstance(task["impl"], str) else task["impl"]

    class ChoosePipeline(previous):  # type: ignore[misc]
        def __new__(cls, model: Any, *args: Any, **kwargs: Any) -> Any:
            chosen = EmotionPipeline if model.config.model_type in FAMILIES else previous
            return chosen(model, *args, **kwargs)

    task["impl"] = ChoosePipeline


class Comparison:
    """Whether the weights are the saved ones. Reading them all for each clip would be slow."""

    def __init__(self, state: Weights, saved: Weights, tensors: list[torch.Tensor]) -> None:
        # The graph computes in float32, however the weights are stored.
        expected = {name: each.float() if each.is_floating_point() else each for name, each in saved.items()}
        self.same = state.keys() == expected.keys() and all(
            each.dtype == expected[name].dtype and each.equal(expected[name]) for name, each in state.items()
        )
        self._versions = _versions(tensors)
        # torch counts a tensor's changes, but not those made through `.data`.
        self._views = [view for tensor in tensors for view in _watched(tensor.detach().numpy())]
        self._values = [view.tobytes() for view in self._views]

    def still_holds(self, tensors: list[torch.Tensor]) -> bool:
        return self._versions == _versions(tensors) and self._values == [
            view.tobytes() for view in self._views
        ]


class OnnxTwin:
    """Lets the pipeline run a checkpoint's ONNX graph, which is several times as fast, for its torch model.

    Users may change that model at any time, so the two are compared on every call.
    """

    def __init__(self, model: Any) -> None:
        folder = Path(model.name_or_path)
        is_whole = model.name_or_path and (folder / WEIGHTS).is_file() and (folder / PREPROCESSOR).is_file()
        engine = open_onnx(folder) if is_whole else None
        self._engine: Engine | None = None
        if isinstance(engine, OnnxEngine) and engine.metadata["precision"] == "float32":
            config_class, extractor_class, _ = FAMILIES[model.config.model_type]
            self._engine = engine
            self._config = _settings(vars(config_class.from_pretrained(folder)), *config_class.sub_configs)
            self._extractor = _settings(extractor_class.from_pretrained(folder).to_dict())
            self._saved = load_file(folder / WEIGHTS)
            self._compared: Comparison | None = None

    @property
    def has_graph(self) -> bool:
        return self._engine is not None

    def __getstate__(self) -> dict[str, Any]:
        return {"_engine": None}  # a session cannot be pickled, so a copy of the pipeline runs on torch

    def engine_for(self, model: Any, extractor: Any) -> Engine | None:
        """The graph, if `extractor` and `model` on the CPU would compute just what it does."""
        if (
            self._engine is None
            or not self._config.items() <= vars(model.config).items()
            or self._extractor != _settings(extractor.to_dict())
        ):
            return None
        tensors: list[torch.Tensor] = []
        for part in model.modules():
            if part.training or part._forward_hooks or part._forward_pre_hooks:
                return None
            tensors += (
                each for each in (*part._parameters.values(), *part._buffers.values()) if each is not None
            )
        if not all(tensor.is_cpu and tensor.dtype != torch.bfloat16 for tensor in tensors):
            return None
        compared = self._compared
        if compared is None or not compared.still_holds(tensors):
            compared = self._compared = Comparison(model.state_dict(), self._saved, tensors)
        return self._engine if compared.same else None


def _settings(attributes: dict[str, Any], *skipped: str) -> dict[str, Any]:
    return {
        name: value
        for name, value in attributes.items()
        if not name.startswith("_") and name not in BOOKKEEPING and name not in skipped
    }


def _versions(tensors: list[torch.Tensor]) -> list[tuple[int, int]]:
    return [(tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version) for tensor in tensors]


def _watched(values: NDArray[Any]) -> list[NDArray[Any]]:
    """All of a small tensor. Of a large one, what any change to a whole row or column must cross."""
    if values.size <= SMALL or values.ndim == 1:
        return [values]
    return [values[0], values[:, 0]]


_register()
