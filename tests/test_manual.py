"""The manual's links resolve, and its code and commands run: on generated clips, with tiny bundled models."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml
from huggingface_hub import ModelCard

from emotone import checkpoint
from emotone.cli import app
from emotone.labels import burst_groups
from emotone.training import Recipe, load_recipe
from emotone.training import recipe as recipes
from tests.audio.recordings import SPEECH_FILE, encode
from tests.evaluation.pitches import PITCHES, write_manifest, write_tone
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx
from tests.manual import FENCED, ROOT, blocks, commands, run_command, run_python, words
from tests.publishing.conftest import hub  # noqa: F401
from tests.tiny_hybrid import EMOTIONS, save_backbones, tiny_hybrid

ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("model_cards/*.md"))]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("training", "own-data", "adapting", "evaluation", "corpora")),
]
# Other tests run these, against local servers.
ONLY_PARSED = re.compile(r"--data (team|your-name)/|org/some-classifier|--corpus emodb|^demo|@v1")
SMALLER = {r"--clips [\d,]+": "--clips 12", r"--corpus urdu(?! --data)": "--corpus urdu --data URDU"}
CODES = {"angry": ("ANG", "A", "Anger", "05"), "sad": ("SAD", "S", "Sadness", "04")}


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_page_on_training_names_every_key_and_its_recipes_load(tmp_path):
    named = set(re.findall(r"`(\w+)`", prose(ROOT / "docs/training.md")))
    sections = (
        Recipe,
        recipes.Augmentation,
        recipes.MixEntry,
        recipes.Anchor,
        recipes.Distillation,
        recipes.Calibration,
    )
    keys = {key for section in sections for key in section.model_fields}
    assert keys - named <= {"format_version", "name", "teacher"}
    for text in blocks("docs/training.md", "yaml"):
        (tmp_path / "mine.yaml").write_text(text)
        assert load_recipe(tmp_path / "mine.yaml").model_fields_set >= set(yaml.safe_load(text)) - {"extends"}


def write_data(folder):
    rows = pd.read_csv(
        write_manifest(folder, [(who, label, label) for who in "abcde" for label in [*CODES] * 2])
    )
    rows.to_csv(folder / "calls.csv", index=False)
    rows.rename(columns={"path": "File", "label": "Mood", "speaker": "Agent"}).to_excel(
        folder / "calls.xlsx", index=False
    )
    sounds = []
    for label, (cremad, letter, semour, ravdess) in CODES.items():
        for number, actor in enumerate((1001, 1002, 1003, 1007, 1004, 1005, 1006, 1010), 1):
            sounds += [
                (label, f"clips/{label}/{actor}/1.wav"),
                (label, f"CREMA-D/AudioWAV/{actor}_IWW_{cremad}_XX.wav"),
                (label, f"ShEMO/F0{number}{letter}01.wav"),
                (label, f"SEMOUR/Actor_{number}/{semour}/1.wav"),
                *((label, f"URDU/{label}/SM{number}_F1_{letter}0{take}.wav") for take in (1, 2)),
                (label, f"corpora/ravdess/Actor_0{number}/03-01-{ravdess}-01-01-01-0{number}.wav"),
                (label, f"EmoGator/data/mp3/00000{number}-{ravdess}-1.mp3"),
            ]
    for seed, (label, name) in enumerate(sounds, len(rows)):
        write_tone(folder / name, PITCHES[label], seed=seed)
    shutil.copytree(folder / "CREMA-D", folder / "corpora/cremad")
    (folder / "examples").mkdir()
    shutil.copy(SPEECH_FILE, folder / "examples")
    encode(folder / "call.m4a", "aac")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """The files that the pages name, and tiny models under the names of the bundled ones and of recipes."""
    folder = tmp_path_factory.mktemp("stage")
    write_data(folder / "data")
    backbones = save_backbones(folder)
    with_onnx(mel_checkpoint(folder / "bundled/seteab-r4", emotions=EMOTIONS, **SMALL_SETEAB))
    shutil.copytree(folder / "bundled/seteab-r4", folder / "bundled/compact")
    for name, labels in (("hybrid", EMOTIONS), ("hybrid-bursts", list(burst_groups()))):
        for part in tiny_hybrid(backbones, labels):
            part.save_pretrained(folder / "bundled" / name)
    shutil.copytree(recipes.RECIPES, folder / "recipes")
    for file in (folder / "recipes").iterdir():
        settings = yaml.safe_load(file.read_bytes())
        if file.stem in ("seteab-r4", "timnet", "hybrid"):
            settings["model"] |= backbones if file.stem == "hybrid" else SMALL_SETEAB
        if "generated" in settings.get("mix", {}):
            settings["mix"]["generated"]["limit"] = 2
        file.write_text(yaml.safe_dump(settings))
    return folder


@pytest.fixture
def on_stage(stage, hub, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(checkpoint, "BUNDLED", stage / "bundled")
    monkeypatch.setattr(recipes, "RECIPES", stage / "recipes")
    monkeypatch.chdir(shutil.copytree(stage / "data", tmp_path / "work"))


def quickened(command):
    command = re.sub(r" \[.*?\]", "", command.partition(" #")[0])
    for slow, quick in SMALLER.items():
        command = re.sub(slow, quick, command)
    trains = {"train": " epochs=1", "adapt": " epochs=1", "compare": " epochs=1 --folds 2"}
    return command + trains.get(command.split()[0], "")


def run_commands(page):
    for command in map(quickened, commands(page)):
        name, *arguments = words(command)
        if ONLY_PARSED.search(command):
            typer.main.get_command(app).commands[name].make_context(name, arguments)
            continue
        run_command(command)
        if "--output" in arguments:
            output = Path(arguments[arguments.index("--output") + 1])
            assert output.is_file() or any(output.glob("*.json"))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_and_code_run(page, on_stage):
    if page == "docs/evaluation.md":  # it scores the run that the other pages make
        run_command(quickened("adapt seteab-r4 --data clips/ --output runs/mine"))
    assert commands(page) and blocks(page, "python")
    run_commands(page)
    run_python(page)


@pytest.mark.slow
def test_a_spreadsheet_becomes_a_published_model_with_its_held_out_score(on_stage, hub):  # noqa: F811
    for command in commands("docs/own-data.md"):
        if "calls.xlsx" in command or "seteab-calls" in command:
            run_command(quickened(command))
    repository = hub.repositories["your-name/seteab-calls"]
    card = ModelCard(repository.files["README.md"].decode())
    report = json.loads(Path("runs/calls/adaptation.json").read_bytes())["after"]
    assert report["clips"] == len(pd.read_excel("calls.xlsx"))
    assert card.data.eval_results[0].metric_value == round(100 * report["ua"], 1)
    assert "Its labels: angry, sad, no_voice." in card.text and "after, on all labels" in card.text
    assert repository.private and not {"predictions.csv", "report.html", "clips.csv"} & set(repository.files)


@pytest.mark.slow
def test_the_page_on_publishing_runs(on_stage, hub):  # noqa: F811
    page = "docs/publishing.md"
    run_command(quickened("train seteab-r4 --data calls.csv --output runs/calls"))
    run_commands(page)
    assert set(hub.repositories) == {"your-name/seteab-calls", "your-name/calls"}
    samples = "from emotone.audio import read_audio; samples = read_audio('call.m4a')"
    code = "\n".join([samples, *blocks(page, "python"), "print(probabilities.sum())"])
    done = subprocess.run([sys.executable, "-c", code], env=hub.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "fine_tune_with_trainer",
        "predict_clip",
        "use_pipeline",
        "angriest_moments",
        "score_with_datasets",
        "score_with_ray",
    ],
)
def test_an_example_without_arguments_says_how_to_run_it(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    with pytest.raises(SystemExit, match=f"python examples/{name}.py"):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
