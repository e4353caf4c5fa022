import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from emotone import EmotoneError
from emotone.cli import app
from tests.evaluation.pitches import write_manifest

QUICK = "model: {hidden_size: 16, num_levels: 2}\nbatch_size: 8\nprecision: float32\n"


def compare(folder, *arguments, output="out"):
    """Arguments that name a file in `folder` stand for it."""
    arguments = [str(folder / each) if (folder / each).is_file() else each for each in arguments]
    options = ["--data", str(folder / "clips.csv"), "--output", str(folder / output), "--folds", "2"]
    return CliRunner().invoke(app, ["compare", *arguments, *options], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    write_manifest(folder, [(who, label, label) for who in "abcdef" for label in ["angry"] * 3 + ["sad"] * 5])
    (folder / "learns.yaml").write_text(QUICK + "epochs: 12\nlearning_rate: 0.02\n")
    (folder / "idles.yaml").write_text(QUICK + "epochs: 1\nlearning_rate: 1e-9\n")
    return folder


@pytest.fixture(scope="module")
def printed(folder):
    return compare(folder, "idles.yaml", "learns.yaml")


def test_recipes_are_reported_beside_the_majority_class_with_paired_differences(folder, printed):
    comparison = json.loads((folder / "out/comparison.json").read_text())
    majority, idles, learns = comparison["recipes"].values()
    assert (majority["mean"]["ua"], majority["mean"]["wa"], majority["std"]["ua"]) == (0.5, 5 / 8, 0)
    assert learns["mean"]["ua"] > 0.9 > idles["mean"]["ua"]
    last = comparison["differences"][-1]
    assert (last["recipe"], last["minus"]) == ("learns", "idles")
    assert last["ua"] == pytest.approx(learns["pooled"]["ua"] - idles["pooled"]["ua"])
    assert 0 < last["interval"][0] <= last["ua"] <= last["interval"][1]
    assert "2 of 2" in printed and comparison["caveats"] == learns["caveats"] == []


def test_every_clip_is_tested_once_by_a_model_that_never_heard_its_speaker(folder, printed):
    saved = json.loads((folder / "out/folds.json").read_text())
    tested = pd.read_csv(folder / "out/learns/test.csv").set_index("id")
    assert len(tested) == 48 and tested.index.is_unique
    for number, fold in enumerate(saved, 1):
        heard = [pd.read_csv(folder / f"out/{name}/fold-{number}/clips.csv") for name in ("learns", "idles")]
        assert heard[0].equals(heard[1])
        assert not set(heard[0]["speaker"]) & set(tested["speaker"][fold["test"]["ids"]])


def test_a_second_call_trains_nothing_and_other_folds_are_refused(folder, printed):
    def stamps():
        return {file: file.stat().st_mtime_ns for file in folder.glob("out/*/fold-*/*")}

    before = stamps()
    assert compare(folder, "idles.yaml", "learns.yaml") == printed
    with pytest.raises(EmotoneError, match="other clips or folds"):
        compare(folder, "learns.yaml", "--protocol", "stratified")
    with pytest.raises(EmotoneError, match="another recipe"):
        compare(folder, "learns.yaml", "epochs=2")
    assert stamps() == before


def test_an_adaptation_recipe_is_compared_and_a_base_that_heard_the_test_is_called_out(folder, printed):
    base = json.dumps(str(folder / "out/learns/fold-1"))
    (folder / "adapts.yaml").write_text(f"base: {base}\nepochs: 1\nprecision: float32\n")
    printed = compare(folder, "adapts.yaml", output="adapted")
    assert "adapts, fold-2: 24 of the 24 scored clips also trained" in printed and "fold-1: " not in printed


def test_choosing_on_validation_leaves_the_test_clips_unscored(folder):
    assert "only to choose" in compare(folder, "idles.yaml", "--split", "validation", output="choice")
    assert (folder / "choice/idles/validation.csv").exists() and not list(folder.glob("choice/**/test.*"))


def test_the_curve_trains_on_exactly_that_many_clips_and_tests_on_the_same_ones(folder):
    printed = compare(folder, "idles.yaml", "--clips", "16,8", "--protocol", "stratified", output="curve")
    runs = [pd.read_csv(folder / f"curve/{size}-clips/idles/fold-1/clips.csv") for size in (8, 16)]
    tests = [pd.read_csv(folder / f"curve/{size}-clips/idles/test.csv")["id"] for size in (8, 16)]
    assert list(map(len, runs)) == [8, 16] and set(runs[0]["id"]) < set(runs[1]["id"])
    assert tests[0].equals(tests[1]) and "optimistic" in printed
    assert json.loads((folder / "curve/curve.json").read_text())["clips"] == [8, 16]
    assert (folder / "curve/curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["epochs=1"], "at least one recipe"),
        (["idles.yaml", "idles.yaml"], "Two recipes"),
        (["idles.yaml", "--clips", "many"], "whole numbers"),
        (["idles.yaml", "--clips", "8,500"], "4 to 24"),
        (["idles.yaml", "--split", "train"], "validation"),
    ],
)
def test_bad_arguments_are_refused_before_any_training(folder, arguments, message):
    with pytest.raises(EmotoneError, match=message):
        compare(folder, *arguments, output="refused")
    assert not (folder / "refused").exists()
