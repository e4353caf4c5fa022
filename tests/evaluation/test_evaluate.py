import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import (
    Wav2Vec2FeatureExtractor,
    Wav2Vec2ForSequenceClassification,
    Wav2Vec2Model,
    pipeline,
)
from typer.testing import CliRunner

from emotone import EmotoneError, Recognizer
from emotone.audio import read_audio
from emotone.checkpoint import bundled_names, locate
from emotone.cli import app
from emotone.corpora import DataSource, column, load_data, survey
from emotone.corpora.catalog import HELD_OUT
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.evaluate_metric import EmotionMetrics
from emotone.evaluation.evaluating import evaluate_model
from emotone.evaluation.overlap import KNOWN_CLIPS, TrainingData
from emotone.labels import burst_groups
from tests.audio.recordings import encode
from tests.evaluation.pitches import PITCHES, PitchReader, write_manifest
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint
from tests.processes import EMOTONE
from tests.publishing.conftest import hub  # noqa: F401
from tests.publishing.stand_in import Repository
from tests.tiny_hybrid import save_tiny_hybrid, tiny_wav2vec2

FOUR = ["angry", "happy", "neutral", "sad"]


def clips(folder, rows):
    return load_data(DataSource(write_manifest(folder / "data", rows)))


def reader(folder, labels=FOUR, **others):
    return PitchReader(folder, {label: PITCHES[label] for label in labels} | others)


def run_evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    rows = [(speaker, label, label) for speaker in "abc" for label in FOUR]
    return write_manifest(tmp_path_factory.mktemp("data"), rows)


@pytest.fixture
def checkpoint(tmp_path):
    return mel_checkpoint(tmp_path / "model", **SMALL_SETEAB)


def record_training(folder, table=None, splits=(), corpora=("own",), base=None):
    (folder / "run.json").write_text(json.dumps({"base": base, "corpora": list(corpora)}))
    if table is not None:
        table = survey(table)[0]
        rows = {name: column(table, name) for name in ("id", "corpus", "digest", "speaker")}
        pd.DataFrame(rows).assign(split=splits).to_csv(folder / "clips.csv", index=False)


def test_the_command_scores_what_users_get(checkpoint, manifest, tmp_path):
    result = run_evaluate(checkpoint, "--data", manifest, "--output", tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    answers = Recognizer(checkpoint).predict(list(rows["file"]))
    assert result.exit_code == 0 and f"{metrics['ua']:.1%}" in result.stdout
    assert list(rows["p(sad)"]) == pytest.approx([answer.scores["sad"] for answer in answers], abs=1e-4)
    assert metrics["wa"] == np.mean(rows["label"] == [answer.label for answer in answers])
    assert (metrics["clips"], metrics["resampled"]) == (12, {"unit": "speakers", "count": 3})
    assert str(tmp_path.parent) not in json.dumps(metrics)
    with pytest.raises(EmotoneError, match="already exists"):
        run_evaluate(checkpoint, "--data", manifest, "--output", tmp_path / "out")


def test_labels_narrows_the_clips_and_the_choice_as_predict_does(checkpoint, manifest, tmp_path):
    run_evaluate(checkpoint, "--data", manifest, "--output", tmp_path / "out", "--labels", "sad,angry")
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    answers = Recognizer(checkpoint, labels=["sad", "angry"]).predict(list(rows["file"]))
    assert sorted(rows["label"]) == ["angry"] * 3 + ["sad"] * 3
    assert list(rows["p(sad)"]) == pytest.approx([answer.scores["sad"] for answer in answers], abs=1e-4)


def test_an_unreadable_file_costs_that_file_and_the_exit_status(checkpoint, tmp_path):
    manifest = write_manifest(tmp_path / "data", [("a", label, label) for label in FOUR])
    (tmp_path / "data/001.wav").write_text("not audio")
    result = run_evaluate(checkpoint, "--data", manifest, "--output", tmp_path / "out")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert result.exit_code == 1 and "001.wav" in result.stderr
    assert (metrics["clips"], metrics["left_out"]) == (3, {"unreadable": 1})


def test_a_file_that_is_lost_while_splitting_costs_the_exit_status_too(checkpoint, tmp_path):
    manifest = write_manifest(tmp_path / "data", [(who, label, label) for who in "abcd" for label in FOUR])
    (tmp_path / "data/001.wav").unlink()
    result = run_evaluate(checkpoint, "--data", manifest, "--output", tmp_path / "out", "--split", "test")
    assert result.exit_code == 1 and (tmp_path / "out/metrics.json").is_file()


def test_a_label_that_the_data_lacks_is_a_mistake_and_the_forced_choice_is_given_too(tmp_path):
    rows = [("a", "angry", "angry"), ("a", "angry", "happy"), ("b", "sad", "sad"), ("b", "sad", "bored")]
    model = reader(tmp_path, no_voice=PITCHES["bored"])
    metrics = evaluate_model(model, clips(tmp_path, rows), tmp_path / "out")
    assert (metrics["ua"], metrics["called_no_voice"]) == (0.5, 0.25)
    assert metrics["among_data_labels"]["ua"] == 0.75  # a tie goes to the first label
    assert metrics["confusion"] == {
        "rows": ["angry", "sad"],
        "columns": ["angry", "sad", "happy", "no_voice"],
        "counts": [[1, 0, 1, 0], [0, 1, 0, 1]],
    }
    assert any("no_voice for 1" in caveat for caveat in metrics["caveats"])


def test_clips_with_a_label_that_the_model_lacks_are_counted_and_not_scored(tmp_path):
    rows = [("a", "anger", "angry"), ("b", "sadness", "sad"), ("b", "bored", "bored")]
    metrics = evaluate_model(reader(tmp_path), clips(tmp_path, rows), tmp_path / "out")
    assert (metrics["ua"], metrics["labels"]) == (1, ["anger", "sadness"])
    assert metrics["left_out"] == {"unknown_label": 1} and "bored" in metrics["caveats"][0]


def test_labels_with_nothing_in_common_are_refused_until_they_are_paired(tmp_path):
    data = clips(tmp_path, [("a", "upset", "angry"), ("a", "upset", "sad"), ("b", "fine", "happy")])
    with pytest.raises(EmotoneError, match="--rename"):
        evaluate_model(reader(tmp_path), data, tmp_path / "out")
    with pytest.raises(EmotoneError, match="angyr=upset"):
        evaluate_model(reader(tmp_path), data, tmp_path / "out", renamed={"angyr": "upset"})
    renamed = {"angry": "upset", "sad": "upset", "happy": "fine"}
    assert evaluate_model(reader(tmp_path), data, tmp_path / "out", renamed=renamed)["ua"] == 1
    assert pd.read_csv(tmp_path / "out/predictions.csv")["p(upset)"][0] == pytest.approx(0.7 + 0.3 / 4)


def test_a_burst_model_meets_speech_through_the_map_and_bursts_without_it(tmp_path):
    pitches = dict.fromkeys(burst_groups(), 7000) | {"contempt": 400, "triumph": 800}
    speech = clips(tmp_path, [("a", "angry", "angry"), ("b", "happy", "happy")])
    metrics = evaluate_model(PitchReader(tmp_path, pitches), speech, tmp_path / "speech")
    assert metrics["ua"] == 1 and metrics["caveats"][0].startswith("Zero-shot")
    assert pd.read_csv(tmp_path / "speech/predictions.csv")["p(angry)"][0] == pytest.approx(0.7 + 2 * 0.01)
    bursts = clips(tmp_path / "b", [("a", "anger", "angry"), ("b", "triumph", "happy")])
    metrics = evaluate_model(PitchReader(tmp_path, pitches), bursts, tmp_path / "bursts")
    assert (metrics["ua"], metrics["renamed"]) == (0.5, {})


def test_a_runs_own_clips_are_known_by_their_audio_under_any_name(manifest, tmp_path):
    record_training(
        tmp_path, load_data(DataSource(manifest))["train"], ["train"] * 4 + ["validation"] * 4 + ["test"] * 4
    )
    copies = clips(tmp_path, [(speaker, label, label) for speaker in "xyz" for label in FOUR])
    metrics = evaluate_model(reader(tmp_path), copies, tmp_path / "out")
    assert (metrics["clips"], metrics["left_out"]) == (4, {"trained_on": 8})
    assert set(pd.read_csv(tmp_path / "out/predictions.csv")["speaker"]) == {"z"}
    told = evaluate_model(reader(tmp_path), copies, tmp_path / "told", include_training=True)
    assert told["clips"] == 12 and "no test" in told["caveats"][0]


def test_the_clips_of_the_model_that_a_run_started_from_count_too(manifest, tmp_path):
    data = load_data(DataSource(manifest))
    (tmp_path / "base").mkdir()
    record_training(tmp_path / "base", data["train"], ["train"] * 8 + ["test"] * 4)
    record_training(tmp_path, data["train"], ["test"] * 8 + ["train"] * 4, base=str(tmp_path / "base"))
    with pytest.raises(EmotoneError, match="--include-training"):
        evaluate_model(reader(tmp_path), data, tmp_path / "out")


def test_the_clips_of_a_teacher_count_too(manifest, tmp_path):
    data, teacher = load_data(DataSource(manifest)), tmp_path / "teacher"
    teacher.mkdir()
    record_training(teacher, data["train"], ["train"] * 8 + ["test"] * 4)
    record_training(tmp_path, data["train"], ["train"] * 4 + ["test"] * 8)
    for folder in (tmp_path, teacher):  # a teacher can be replaced by its own student
        (folder / "recipe.yaml").write_text(json.dumps({"distillation": {"teacher": str(teacher)}}))
    assert evaluate_model(reader(tmp_path), data, tmp_path / "out")["left_out"] == {"trained_on": 8}
    teacher.rename(tmp_path / "moved")
    assert "no full record" in evaluate_model(reader(tmp_path), data, tmp_path / "lost")["caveats"][1]


def test_other_clips_of_a_training_speaker_make_the_score_optimistic(manifest, tmp_path):
    data = load_data(DataSource(manifest))
    record_training(tmp_path, data["train"], ["train", "test", "test", "test"] * 3)
    caveats = evaluate_model(reader(tmp_path), data, tmp_path / "out")["caveats"]
    assert any("optimistic" in caveat and "3 of its 3 speakers" in caveat for caveat in caveats)


@pytest.mark.parametrize(("split", "speakers"), [(None, {1003, 1008, 1009}), ("validation", {1007})])
def test_a_model_without_its_clip_list_is_held_to_the_committed_speakers(
    sample_data, tmp_path, split, speakers
):
    record_training(tmp_path, corpora=["cremad"])
    data = load_data(DataSource(sample_data / "cremad", "cremad"))
    evaluate_model(reader(tmp_path), data, tmp_path / "out", split=split)
    assert set(pd.read_csv(tmp_path / "out/predictions.csv")["speaker"]) == speakers


@pytest.mark.parametrize("copy", ["renamed", "re-encoded"])
def test_its_corpora_are_recognised_in_a_users_folders(sample_data, tmp_path, copy):
    record_training(tmp_path, corpora=["cremad"])
    files = sorted((sample_data / "cremad").rglob("*_ANG_*.wav"))
    (folder := tmp_path / "clips/angry").mkdir(parents=True)
    for number, file in enumerate(files):
        if copy == "renamed":
            shutil.copy(file, folder / f"{number}.wav")
        else:
            encode(folder / f"{file.stem}.mp3", "libmp3lame", samples=read_audio(file))
    unheard = [n for n, file in enumerate(files) if file.name[:4] in HELD_OUT["cremad"]["test"]]
    metrics = evaluate_model(reader(tmp_path), load_data(DataSource(folder.parent)), tmp_path / "out")
    assert metrics["left_out"] == {"trained_on": len(files) - len(unheard)}
    scored = {Path(file).stem for file in pd.read_csv(tmp_path / "out/predictions.csv")["file"]}
    assert scored == {str(n) if copy == "renamed" else files[n].stem for n in unheard}


def test_other_recordings_under_a_corpus_names_are_not_taken_for_it(sample_data, tmp_path):
    record_training(tmp_path, corpora=["banglaser", "cremad"])
    shutil.copytree(sample_data / "ravdess", tmp_path / "clips/angry")  # named as BanglaSER's are
    metrics = evaluate_model(reader(tmp_path), load_data(DataSource(tmp_path / "clips")), tmp_path / "out")
    assert metrics["left_out"] == {}


@pytest.mark.parametrize("name", bundled_names())
def test_every_corpus_behind_a_bundled_model_is_known(name):
    with np.load(KNOWN_CLIPS) as known:
        assert all(known[f"{corpus}/train"].size for corpus in TrainingData.of(locate(name)).listed_corpora)


def test_evaluating_a_small_model_does_not_wait_for_torch():
    program = "import sys, emotone.evaluation.evaluating; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_int8_is_recorded_only_where_it_is_used(checkpoint, manifest, tmp_path):
    for model, used in [(checkpoint, False), (save_tiny_hybrid(tmp_path), True)]:
        output = tmp_path / f"{model.name}-scores"
        result = run_evaluate(model, "--data", manifest, "--output", output, "--int8")
        assert ("--int8" in (output / "metrics.json").read_text()) == used
        assert ("--int8 changes nothing" in result.stderr) != used


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_report_stands_alone_and_keeps_users_text_as_text(tmp_path):
    rows = [("<i>zoë</i>", "angry", "sad"), ("=1+1", "sad", "sad"), ("=1+1", "angry", "angry")]
    evaluate_model(reader(tmp_path), clips(tmp_path, rows), tmp_path / "out", audio=False)
    page = Page((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"i", "script", "link", "img"} and not page.attributes & {"src", "href"}
    assert "<i>zoë</i>" in page.texts and "svg" in page.tags
    assert [text[-7:] for text in page.texts if text.endswith(".wav")] == ["000.wav"]
    assert "'=1+1" in set(pd.read_csv(tmp_path / "out/predictions.csv")["speaker"])


def save_foreign(folder, model_class):
    torch.manual_seed(0)
    labels = dict(enumerate(["neu", "Happiness", "ang", "sad"]))
    config = tiny_wav2vec2(width=16, layers=1, inner=16, channels=8, initializer_range=0.3, id2label=labels)
    model_class(config).save_pretrained(folder)
    Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


def test_someone_elses_classifier_scores_as_in_its_own_pipeline(manifest, tmp_path):
    folder = save_foreign(tmp_path / "model", Wav2Vec2ForSequenceClassification)
    metrics = evaluate_model(Classifier(folder), load_data(DataSource(manifest)), tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    theirs = pipeline("audio-classification", model=str(folder))([read_audio(file) for file in rows["file"]])
    expected = [{each["label"]: each["score"] for each in answer}["ang"] for answer in theirs]
    assert list(rows["p(angry)"]) == pytest.approx(expected, abs=1e-5) and np.ptp(expected) > 1e-3
    assert metrics["renamed"] == {"neu": "neutral", "Happiness": "happy", "ang": "angry"}
    assert any("no full record" in caveat for caveat in metrics["caveats"])
    assert Classifier(folder).score([np.ones(10, np.float32)], 1).to_numpy().sum() == pytest.approx(1)


@pytest.mark.slow
def test_a_hub_id_scores_as_its_folder_does(hub, manifest, tmp_path):  # noqa: F811
    folder = save_foreign(tmp_path / "model", Wav2Vec2ForSequenceClassification)
    hub.repositories["org/theirs"] = Repository(
        False, {file.name: file.read_bytes() for file in folder.iterdir()}
    )
    command = ["evaluate", "org/theirs", "--data", manifest, "--output", tmp_path / "hub"]
    subprocess.run([*EMOTONE, *command], env=hub.environment, check=True)
    run_evaluate(folder, "--data", manifest, "--output", tmp_path / "local")
    assert (tmp_path / "hub/predictions.csv").read_text() == (tmp_path / "local/predictions.csv").read_text()
    assert json.loads((tmp_path / "hub/metrics.json").read_text())["model"] == "org/theirs"


def test_a_backbone_without_a_trained_head_is_refused(tmp_path):
    with pytest.raises(EmotoneError, match="random"):
        Classifier(save_foreign(tmp_path, Wav2Vec2Model)).score([], 0)


def test_the_evaluate_module_adds_up_batches():
    metric = EmotionMetrics()
    metric.add_batch(predictions=[[0.9, 0.1], [0.2, 0.8]], references=[0, 0])
    metric.add_batch(predictions=[[0.3, 0.7]], references=[1])
    assert metric.compute()["ua"] == 0.75
