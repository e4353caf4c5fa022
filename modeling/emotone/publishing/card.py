"""A model's card, generated from its checkpoint's folder."""

import textwrap
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import ModelCardData

from emotone.checkpoint import GRAPH, WEIGHTS, bundled_names, split_revision
from emotone.files import file_sha256
from emotone.labels import NO_VOICE, is_burst_model
from emotone.publishing.card_results import claims, eval_results, measured_row, result_blocks
from emotone.publishing.credits import credit_blocks, licence_id
from emotone.publishing.record import LOCAL, Backbone, Record
from emotone.text import escaped, markdown_table

BUNDLED_LICENCE = "apache-2.0"
REMOTE_CODE_NEEDS = {"transformers": "5.27.1", "torch": "2.6"}  # as the `torch` extra does
WHAT_IT_IS = """\
**It gives a guess at how a voice sounds. It is no measure of what a person feels.** It learned emotions \
from labelled recordings, and in public corpora those are mostly of actors. People who feel something often \
do not sound it, and the reverse. Accent, age, illness and the microphone all move the score.

**It is unfit for decisions about people**: hiring or monitoring employees, grading or watching students, \
diagnosing or triaging patients, policing, or detecting lies. Some of these uses are unlawful in some \
places. Tell people before you analyse their voices."""
USAGE = """\
{needs}

```python
from emotone import Recognizer

prediction = Recognizer("{name}").predict("call.m4a")
print(prediction.label, prediction.scores)
```

```python
import emotone.hf
from transformers import pipeline

pipeline("audio-classification", model={location})("call.m4a")
```"""
WITHOUT_EMOTONE = """\
Where emotone is not installed, transformers can run this repository's own code. That needs \
transformers {transformers} and torch {torch}, or later. Give it up to 15 s of mono audio at 16 kHz, \
cut to the voice: only emotone removes long pauses, and noise before and after.

```python
from transformers import pipeline

pipeline("audio-classification", model="{name}", trust_remote_code=True)(samples)
```"""
GRAPH_USAGE = (
    "`{graph}` takes the same samples as `waveform`, shaped `(batch, samples)`, and gives the probabilities."
)
ADAPTER_USAGE = """\
This is a LoRA adapter, with a new head. It runs on the model that it was adapted from.

```python
from emotone.training.lora import load_adapter
from huggingface_hub import snapshot_download

model, extractor = load_adapter("{base}", snapshot_download("{name}"))
```"""


ENCODERS = {
    "wav2vec2-bert": "w2v-BERT 2.0",
    "wavlm": "WavLM",
    "hubert": "HuBERT",
    "wav2vec2": "Wav2Vec2",
    "whisper": "Whisper's encoder",
}
# As their own cards on the Hub give them.
BACKBONE_LICENCES = {
    "facebook/w2v-bert-2.0": "MIT",
    "facebook/wav2vec2-base-960h": "Apache-2.0",
    "openai/whisper-base": "Apache-2.0",
    "openai/whisper-small": "Apache-2.0",
    "openai/whisper-tiny": "Apache-2.0",
}


def model_card(folder: Path, name: str, licence: str | None = None, graph: str | None = None) -> str:
    """`name` is a Hub id, and `graph` its ONNX file if it has one; or `name` is a bundled name."""
    record, on_the_hub = Record.of(folder), "/" in name
    location = f'"{name}"' if on_the_hub else f'emotone.checkpoint_path("{name}")'
    needs = "It needs emotone's `torch` extra."
    if record.config.get("trim_silence"):
        needs = "It needs emotone's `train` extra, to trim silence."
    elif graph == GRAPH or (record.has_graph and not on_the_hub):
        needs = "It runs on emotone's base install, without torch. Only the pipeline needs the `torch` extra."
    elif not (on_the_hub or (folder / WEIGHTS).exists()):
        needs += " It downloads its pretrained layers at first use."
    usage = [USAGE.format(needs=needs, name=name, location=location)]
    if on_the_hub:
        usage.append(WITHOUT_EMOTONE.format(name=name, **REMOTE_CODE_NEEDS))
    if graph:
        usage.append(GRAPH_USAGE.format(graph=graph))
    return _card(record, name, licence, usage, sorted(folder.glob("*.safetensors")))


def adapter_card(folder: Path, weights: Path, name: str, licence: str | None) -> str:
    record = Record.of(folder)
    base = record.base or LOCAL
    usage = [ADAPTER_USAGE.format(name=name, base=base)]
    if base == LOCAL:
        usage.append(f"The base model was not published. In place of `{LOCAL}`, give its folder.")
    return _card(record, name, licence, usage, [weights], is_adapter=True)


def _card(
    record: Record,
    name: str,
    licence: str | None,
    usage: list[str],
    weights: list[Path],
    is_adapter: bool = False,
) -> str:
    metadata = ModelCardData(
        model_name=name.split("/")[-1],
        license=licence_id(licence),
        library_name="peft" if is_adapter else "transformers",
        pipeline_tag="audio-classification",
        tags=["emotone", "speech-emotion-recognition", record.config["model_type"]],
        eval_results=eval_results(record) or None,
        **base_metadata(record, is_adapter),
    )
    blocks = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {name}",
        *_introduction(record),
        "## Use",
        *usage,
        "## Results",
        *result_blocks(record, name),
        "## Limits",
        "\n".join(f"- {limit}" for limit in _limits(record)),
        "## Training data and licences",
        *_data(record),
        "## Recipe",
        *_recipe(record),
        *(f"`{file.name}` has the SHA-256 `{file_sha256(file)}`." for file in weights),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _introduction(record: Record) -> list[str]:
    subject = "a wordless burst, such as a laugh or a sigh" if is_burst_model(record.labels) else "a voice"
    ratings = ", ".join(map(escaped, record.config.get("ratings", ())))
    return [
        f"Tells the emotion in {subject}. The network is {network(record)}. It was trained with emotone. "
        f"Its labels: {', '.join(map(escaped, record.labels))}."
        + f" Its output `ratings` gives {ratings}."
        * bool(ratings),
        "\n".join(f"- {claim}" for claim in claims(record)),
        WHAT_IT_IS,
    ]


def _limits(record: Record) -> list[str]:
    limits = [
        "Expect lower scores on languages, microphones and spontaneous speech unlike its training data. "
        "Measure it on your own recordings with `emotone evaluate`, and tune it with `emotone adapt`.",
        "It scores one voice at a time, and must answer with one of its labels even when none fits.",
    ]
    if not record.robustness:
        limits.append("This card has no figure from outside its own data, where such models are often poor.")
    elif not (is_burst_model(record.labels) or measured_row(record, "conversation")):
        limits.append("This card has no figure on conversation, which differs from acted and read speech.")
    if not record.config.get("detects_voice"):
        limits.append(
            f"It has not learned `{NO_VOICE}`, so any noise that passes for a voice gets an emotion."
        )
    if record.config.get("trim_silence"):
        limits.append(
            "It was trained on clips with silent ends trimmed. emotone repeats that; with remote code "
            "or ONNX, trim them yourself."
        )
    return limits


def _data(record: Record) -> list[str]:
    if not record.run:
        return ["The checkpoint came with no record of its training.", *origin_blocks(record)]
    unlabelled = [name for name, use in record.recipe.get("mix", {}).items() if use.get("labelled") is False]
    blocks = [*credit_blocks(record.sources, unlabelled), *origin_blocks(record)]
    if not record.sources_are_whole:
        blocks.append(
            "**This list is incomplete.** A model that it learned from left no record, so other corpora and "
            "their terms may apply."
        )
    rows = [
        [split, f"{part['clips']:,}", f"{part['hours']:.2f}", str(part["speakers"] or "unknown")]
        for split, part in record.run.get("data", {}).items()
    ]
    return [*blocks, markdown_table(["split", "clips", "hours", "speakers"], rows) if rows else ""]


def _recipe(record: Record) -> list[str]:
    temperature = (
        f"Scores are calibrated with a temperature of {record.config['calibration_temperature']:.3f}."
    )
    if not (record.run and record.recipe):
        return [temperature]
    given = {key: value for key, value in record.recipe.items() if value is not None}
    # Indented, because no text in a recipe can close such a block.
    settings = textwrap.indent(
        yaml.safe_dump(given, sort_keys=False, default_flow_style=None).rstrip(), "    "
    )
    epochs = f"{record.run['epochs']:g} epoch{'s' * (record.run['epochs'] != 1)}"
    if winner := record.adaptation.get("winner"):
        chosen = f"Cross-validation chose {escaped(winner)}"
        epochs = f"{chosen}. Fine-tuning took {epochs}" if record.run["epochs"] else chosen
    return [f"{epochs}, with the seed {record.run['seed']}. {temperature}", settings]


def network(record: Record) -> str:
    """What follows "The network is"."""
    config = record.config
    if record.backbones:
        return f"a small head on {' and on '.join(map(_layers, record.backbones))}"
    if config.get("multi_scale"):
        return "MS-SENet, a small convolutional network on MFCCs"
    name = "TIM-Net" if config["model_type"] == "timnet" else "SETEAB"
    ablated = (
        config.get("subsampling") == 1
        or config.get("subsample_each_direction")
        or config.get("se_res2") is False
    )
    return (
        f"{'an ablation of ' * bool(ablated)}{name}, a small convolutional network on the log-Mel spectrogram"
    )


def _layers(backbone: Backbone) -> str:
    layers = "layer" if backbone.layers == 1 else f"{backbone.layers} layers"
    state = "fine-tuned" if backbone.tuned_layers else "frozen"
    if 0 < backbone.tuned_layers < backbone.layers:
        state = f"the top {backbone.tuned_layers} {state}"
    return f"the first {layers} of {ENCODERS[backbone.model_type]} ({state})"


def origin_blocks(record: Record) -> list[str]:
    """The pretrained layers, the base model and the teacher."""
    blocks = []
    if record.backbones:
        blocks.append(f"The pretrained layers come from {' and '.join(map(_credit, record.backbones))}.")
    listed = ", whose corpora are listed too" * record.sources_are_whole
    if record.base:
        blocks.append(f"It was adapted from {_named(record.base)}{listed}.")
    if taught := record.recipe.get("distillation"):
        targets = "scores and features" if taught.get("features") or taught.get("frames") else "scores"
        blocks.append(
            f"It was distilled from the {targets} of {_named(taught['teacher'])}{listed}. "
            "Those targets are model-labelled."
        )
    return blocks


def _credit(backbone: Backbone) -> str:
    source = "a local folder" if backbone.name == LOCAL else escaped(backbone.name)
    return f"{source} ({BACKBONE_LICENCES.get(backbone.name, 'under its own licence')})"


def _named(model: str) -> str:
    return "an unpublished model" if model == LOCAL else f"the model {escaped(model)}"


def base_metadata(record: Record, is_adapter: bool) -> dict[str, Any]:
    """The Hub's `base_model`, which takes only its own ids. Untold, it takes two of them for a merge."""
    if record.base and record.base not in (LOCAL, *bundled_names()):
        names = [split_revision(record.base)[0]]
    else:  # an adapter does not load onto the backbones
        names = [backbone.name for backbone in record.backbones if backbone.name != LOCAL and not is_adapter]
    return (
        {"base_model": names, "base_model_relation": "adapter" if is_adapter else "finetune"} if names else {}
    )
