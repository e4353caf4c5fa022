"""Letting the pipeline run a checkpoint's ONNX graph, several times as fast, for its torch model."""

from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from emotone.inference.checkpoints import WEIGHTS
from emotone.inference.engines import open_onnx
from emotone.inference.onnx_engine import OnnxEngine
from emotone.inference.scoring import Engine
from emotone.models import FAMILIES

EXTRACTOR = "preprocessor_config.json"
BOOKKEEPING = ("architectures", "auto_map", "dtype", "transformers_version")  # changes no answer
SMALL = 4096  # values in a tensor that is watched whole

Weights = dict[str, torch.Tensor]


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
    """For a model from a folder. Users may change it at any time, so the two are compared on every call."""

    def __init__(self, model: Any) -> None:
        folder = Path(model.name_or_path)
        is_whole = model.name_or_path and (folder / WEIGHTS).is_file() and (folder / EXTRACTOR).is_file()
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
