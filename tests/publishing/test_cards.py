import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from emotone.checkpoint import bundled_names, checkpoint_hash, locate
from emotone.errors import EmotoneError
from emotone.labels import burst_groups
from emotone.publishing.card import adapter_card, model_card
from research.model_cards import bundled_cards
from tests.export.tiny import SMALL_SETEAB, edit_json, hybrid_checkpoint, mel_checkpoint
from tests.publishing.conftest import SCORES, add_records


def test_every_committed_card_is_what_its_checkpoint_gives():
    folder = Path(__file__).parents[2] / "model_cards"
    committed = {file.stem: file.read_text(encoding="utf-8") for file in folder.glob("*.md")}
    assert committed == bundled_cards(), "run: python -m research.model_cards"


def test_a_card_changes_with_the_weights(run):
    before = model_card(run, "name")
    mel_checkpoint(run, **SMALL_SETEAB | {"expansion": 2})
    assert model_card(run, "name") != before


def test_the_model_index_holds_the_test_scores_and_not_the_validation_s(run):
    results = ModelCard(model_card(run, "org/name")).data.eval_results
    assert {(r.metric_type, r.metric_value, r.dataset_split) for r in results} == {
        ("ua", 61.2, "test"),
        ("wa", 63.4, "test"),
        ("macro_f1", 59.8, "test"),
    }


def test_validation_scores_are_called_optimistic(run):
    edit_json(run / "run.json", test=None)
    card = model_card(run, "name")
    assert "70.0" in card and "also chose the epoch" in card


def test_every_card_says_what_the_model_is_and_is_unfit_for(run):
    for card in (model_card(run, "name"), *bundled_cards().values()):
        assert "guess at how a voice sounds" in card and "no measure of what a person feels" in card
        assert "mostly of actors" in card
        assert re.search("unfit for decisions.*employees.*students.*patients", card)


def test_a_card_credits_its_data(run):
    card = model_card(run, "name")
    assert "Cao et al. 2014" in card and "Open Database License (ODbL)" in card and "may forbid" not in card


def test_a_base_model_s_licences_follow_it_into_an_adapted_one(run, tmp_path):
    base = add_records(mel_checkpoint(tmp_path / "base", num_levels=1), corpora=["ravdess"])
    card = model_card(add_records(run, corpora=["own"], base=str(base)), "name")
    assert "CC BY-NC-SA 4.0" in card and "may forbid commercial use" in card and str(tmp_path) not in card


def test_the_licences_of_a_base_model_s_teacher_follow_too(run, tmp_path):
    teacher = add_records(mel_checkpoint(tmp_path / "teacher", num_levels=1), corpora=["ravdess"])
    base = add_records(
        mel_checkpoint(tmp_path / "base", num_levels=1), distillation={"teacher": str(teacher)}
    )
    card = model_card(add_records(run, corpora=["own"], base=str(base)), "name")
    assert "CC BY-NC-SA 4.0" in card and "listed too" in card and "incomplete" not in card


def test_a_card_admits_that_its_base_is_lost_unless_the_sources_were_recorded(run, tmp_path):
    card = model_card(add_records(run, corpora=["own"], base=str(tmp_path / "deleted")), "name")
    assert "This list is incomplete" in card and "listed too" not in card
    edit_json(run / "run.json", sources=["emodb", "own"])
    card = model_card(run, "name")
    assert "EmoDB" in card and "incomplete" not in card


def test_another_model_s_scores_are_not_given_as_this_one_s(run, tmp_path):
    add_records(mel_checkpoint(tmp_path / "neighbour", num_levels=1), corpora=["emodb"])
    shutil.copytree(run, tmp_path / "copy")
    expected = {"seteab-r4": 61.2, "neighbour": 61.2, "run": 99.9, "copy": 99.9, "earlier-name": 99.9}
    for model, ua in expected.items():
        metrics = SCORES | {"ua": 0.999, "model": model, "corpora": ["own"], "split": "all"}
        (run / "metrics.json").write_text(json.dumps(metrics))
        card = model_card(run, "name")
        assert ModelCard(card).data.eval_results[0].metric_value == ua, model
    assert "On all the clips of the publisher's own recordings." in card


def test_labels_that_the_test_clips_lack_are_named(run):
    edit_json(run / "run.json", data={"test": {"clips": 2, "hours": 0, "speakers": 1, "labels": {"sad": 2}}})
    assert "The scores leave out angry, happy, neutral, which" in model_card(run, "name")


def test_an_adapted_model_s_card_has_its_report_and_its_warnings(run):
    after = SCORES | {"clips": 40, "intervals": {"ua": [0.5, 0.7]}}
    report = {"before_in_common": after | {"ua": 0.555}, "after_in_common": after, "after": after}
    warning = "Both scores are optimistic: the base was trained on 12 of these clips."
    (run / "adaptation.json").write_text(json.dumps(report | {"split": "test", "caveats": [warning]}))
    card = model_card(run, "name")
    assert re.search(r"before, on the labels in common \| 40 +\| 55.5 \(50.0 to 70.0\)", card)
    assert f"- {warning}" in card


def test_figures_are_given_by_corpus_and_by_sex(run):
    parts = {
        "by_corpus": {"cremad": SCORES, "emodb": SCORES | {"ua": 0.555}},
        "by_sex": {"female": SCORES | {"ua": 0.444, "clips": 30}, "male": SCORES | {"clips": 20}},
        "clips": 50,
    }
    metrics = SCORES | parts | {"model": "/home/private/run", "corpora": ["cremad", "emodb"], "split": "test"}
    (run / "metrics.json").write_text(json.dumps(metrics | {"intervals": {"ua": [0.58, 0.64]}}))
    card = model_card(run, "name")
    rows = {
        cells[1]: cells[3]
        for line in card.splitlines()
        if len(cells := [c.strip() for c in line.split("|")]) > 4
    }
    assert (rows["all"], rows["EmoDB"], rows["female"]) == ("61.2 (58.0 to 64.0)", "55.5", "44.4")
    assert "private" not in card and "known for only" not in card

    edit_json(run / "metrics.json", clips=80)
    total, apart = model_card(run, "name").split("sex is known for only 50 of those clips")
    assert "| female" in apart and "| female" not in total


def test_a_yardstick_is_shown_only_beside_the_weights_that_it_measured(run):
    row = {
        "title": "UA on strangers",
        "unit": "%",
        "bound": "at least",
        "target": 0.58,
        "value": 0.501,
        "met": False,
    }
    yardstick = {"model": str(run), "limit": None, "seed": 0, "clips": {"urdu": 400}, "caveats": []}
    yardstick |= {
        "rows": {"strangers_ua": row | {"parts": {"male": 0.49}}},
        "checkpoint_sha256": checkpoint_hash(run),
    }
    (run / "yardstick.json").write_text(json.dumps(yardstick))
    card = model_card(run, "name")
    assert "50.1%" in card and "male 49.0%" in card and str(run) not in card
    assert "UA on RAVDESS, EMOVO and URDU" in card and "strangers" not in card.lower()
    edit_json(run / "config.json", calibration_temperature=2.0)
    with pytest.raises(EmotoneError, match="measured on other weights"):
        model_card(run, "name")


def test_a_user_s_label_stays_text(tmp_path):
    card = model_card(
        mel_checkpoint(tmp_path, emotions=["<img src=x>", "[a](b)", "up/down"], num_levels=1), "name"
    )
    assert r"\<img src=x>, \[a](b), up/down" in card and "no record of its training" in card


def add_yardstick(run, **rows):
    rows = {key: {"unit": "%", "parts": {}} | row for key, row in rows.items()}
    about = {"model": "run", "limit": None, "seed": 0, "clips": {"urdu": 400}, "caveats": []}
    yardstick = about | {"rows": rows, "checkpoint_sha256": checkpoint_hash(run)}
    (run / "yardstick.json").write_text(json.dumps(yardstick))


def test_a_card_opens_with_its_figures_by_class_and_on_conversation(run):
    classes = {"angry": (10, 0.2, 1.0), "sad": (10, 1.0, 10 / 13)}
    metrics = SCORES | {"corpora": ["emodb"], "split": "test"}
    metrics["classes"] = {
        k: dict(zip(("clips", "recall", "precision"), v, strict=True)) for k, v in classes.items()
    }
    metrics["confusion"] = {
        "rows": [*classes],
        "columns": [*classes, "neutral"],
        "counts": [[2, 3, 5], [0, 10, 0]],
    }
    (run / "metrics.json").write_text(json.dumps(metrics))
    recall = {"title": "recall of the worst class: URDU", "value": 0.1, "parts": {"angry": 0.1, "sad": 0.6}}
    talk = {"title": "conversation called neutral", "value": 0.73}
    add_yardstick(run, worst_recall=recall, talk=talk, novel={"title": "a later test", "value": 0.123})
    opening, rest = model_card(run, "name").split("## Use")
    assert "- Recall on the test clips of EmoDB: sad 100.0%, angry 20.0%." in opening
    assert "- Recall of the worst class, on URDU: 10.0% (angry 10.0%, sad 60.0%)." in opening
    assert "- Conversation called neutral: 73.0%." in opening and "no figure on conversation" not in rest
    assert re.search(r"angry +\| 10 +\| 20.0 +\| 100.0 +\| neutral \(50.0%\)", rest)
    assert re.search(r"a later test +\| 12.3%", rest)

    add_yardstick(run, talk=talk | {"value": None, "missing": "no corpus"})
    assert "no figure on conversation" in model_card(run, "name")


def test_an_older_yardstick_s_figures_by_sex_stay_only_where_they_cover_the_total(run):
    row = {"title": "UA", "value": 0.5, "target": None}
    several = row | {"parts": {"ravdess": 0.7, "urdu": 0.3, "female": 0.711}}
    add_yardstick(run, several=several, one=row | {"parts": {"female": 0.522}})
    card = model_card(run, "name")
    assert "female 52.2%" in card and "71.1" not in card


@pytest.mark.parametrize(
    ("family", "options", "name"),
    [
        ("timnet", {}, "TIM-Net"),
        ("timnet", {"multi_scale": True}, "MS-SENet"),
        ("seteab", {}, "SETEAB"),
        ("seteab", {"se_res2": False}, "an ablation of SETEAB"),
    ],
)
def test_a_network_is_called_by_its_own_name(tmp_path, family, options, name):
    folder = mel_checkpoint(tmp_path, family, num_levels=1, **options)
    assert f"The network is {name}, " in model_card(folder, "name")


def test_one_burst_s_name_among_the_labels_makes_no_burst_model(tmp_path):
    for labels, subject in ((["amusement", "angry"], "a voice"), ([*burst_groups()], "a wordless burst")):
        folder = mel_checkpoint(tmp_path, emotions=labels, num_levels=1)
        assert f"Tells the emotion in {subject}" in model_card(folder, "name")


def on_the_hub(stream, name, model_type):
    return {
        f"{stream}_backbone": name,
        f"{stream}_revision": "0" * 40,
        f"{stream}_config": {"model_type": model_type},
    }


@pytest.mark.parametrize(
    ("changes", "layers", "credit"),
    [
        (
            on_the_hub("acoustic", "facebook/w2v-bert-2.0", "wav2vec2-bert") | {"semantic_backbone": None},
            "the first 2 layers of w2v-BERT 2.0 (frozen)",
            "facebook/w2v-bert-2.0 (MIT)",
        ),
        (
            on_the_hub("acoustic", "org/wavlm", "wavlm") | {"trainable_layers": 1, "semantic_layers": [1]},
            "the first 2 layers of WavLM (the top 1 fine-tuned) "
            "and on the first layer of Whisper's encoder (frozen)",
            "org/wavlm (under its own licence) and a local folder (under its own licence)",
        ),
        (
            on_the_hub("semantic", "openai/whisper-tiny", "whisper")
            | {"acoustic_backbone": None, "trains_semantic": True},
            "the first 2 layers of Whisper's encoder (fine-tuned)",
            "openai/whisper-tiny (Apache-2.0)",
        ),
    ],
)
def test_a_hybrid_is_described_by_the_streams_that_it_has(tmp_path, changes, layers, credit):
    edit_json(hybrid_checkpoint(tmp_path) / "config.json", **changes)
    card = model_card(add_records(tmp_path, distillation={"teacher": "seteab-r4", "features": 1}), "name")
    assert f"a small head on {layers}." in card and f"come from {credit}." in card
    assert "distilled from the scores and features of the model seteab-r4" in card


def test_two_backbones_are_no_merge_and_no_adapter_s_base(tmp_path):
    streams = on_the_hub("acoustic", "org/a", "hubert") | on_the_hub("semantic", "org/b", "whisper")
    edit_json(hybrid_checkpoint(tmp_path) / "config.json", **streams)
    data = ModelCard(model_card(tmp_path, "org/name")).data
    assert (data.base_model, data.base_model_relation) == (["org/a", "org/b"], "finetune")
    card = adapter_card(
        add_records(tmp_path, base="hybrid"), tmp_path / "model.safetensors", "org/name", None
    )
    assert ModelCard(card).data.base_model is None


def test_a_card_names_the_versions_that_the_package_needs(run):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    least = dict(each.split(">=") for each in project["optional-dependencies"]["torch"])
    assert f"transformers {least['transformers']} and torch {least['torch']}, or" in model_card(
        run, "org/name"
    )


def test_windows_line_endings_change_no_card(tmp_path):
    for name in bundled_names():
        copy = shutil.copytree(locate(name), tmp_path / name)
        for file in (*copy.glob("*.json"), *copy.glob("*.yaml")):
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        assert model_card(copy, name) == model_card(locate(name), name)


def test_a_graph_is_not_enough_for_a_model_that_trims_silence(run):
    assert "base install" in model_card(run, "org/name", graph="model.onnx")
    edit_json(run / "config.json", trim_silence=True)
    assert "It needs emotone's `train` extra" in model_card(run, "org/name", graph="model.onnx")
