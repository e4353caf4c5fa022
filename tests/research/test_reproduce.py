import json
from pathlib import PurePosixPath
from statistics import mean, stdev

import pytest
import typer

from emotone import EmotoneError
from emotone.errors import notify_unreadable
from emotone.training import load_recipe
from research.paper import reproduction
from research.paper.command import reproduce
from research.paper.figures import PAPER
from research.paper.reproduction import TABLES, plan
from tests.corpora.made import read_list, write_savee, write_wavs

QUICK = ["epochs=1", "average_epochs=1", "model.hidden_size=16", "model.num_levels=2"]


def rows_with(text, name):
    lines = [
        line.strip("|").split("|") for line in text.splitlines() if line.startswith("|") and name in line
    ]
    return [[cell.strip() for cell in line] for line in lines]


@pytest.mark.parametrize("row", PAPER["models"].values(), ids=PAPER["models"])
def test_the_papers_figures_were_copied_right(row):
    assert mean(row["ua"][:-1]) == pytest.approx(row["ua"][-1], abs=0.02)
    if "cross" in row:
        cells = [cell for cells in row["cross"] for cell in cells]
        assert [mean(cells), stdev(cells)] == pytest.approx(row["cross_mean"], abs=0.02)
    assert mean(row["macro_f1"][:-1]) == pytest.approx(row["macro_f1"][-1], abs=0.02)


def test_every_recipe_of_every_table_exists():
    names = {name for table in TABLES.values() for name in table.recipes}
    assert {load_recipe(name).name for name in names} == names


def test_tables_share_runs_and_absent_corpora_are_named(sample_data, capsys):
    work = {benchmark.name: recipes for benchmark, recipes in plan(sample_data).items()}
    assert list(work) == ["emobox-ravdess", "emobox-cremad", "cross-corpus-cremad-ravdess-emodb"]
    assert len(work["emobox-cremad"]) == len(set(work["emobox-cremad"])) == 8
    messages = capsys.readouterr().err
    assert "skipping emovo, iemocap, meld" in messages and "Table 3: skipped" in messages


@pytest.mark.parametrize(
    ("choice", "message"),
    [({"tables": ["5"]}, "no '5'"), ({"corpora": ["urdu"]}, "no 'urdu'"), ({}, "too few")],
)
def test_a_plan_with_nothing_to_do_is_refused(tmp_path, choice, message):
    with pytest.raises(EmotoneError, match=message):
        plan(tmp_path, **choice)


def test_across_corpora_each_source_trains_one_model_once(sample_data, tmp_path, capsys):
    options = {"data": sample_data, "tables": "cross", "corpora": "cremad,emodb", "models": "seteab-r4"}
    reproduce(QUICK, output=tmp_path / "runs", results=tmp_path / "results", **options)
    (file,) = tmp_path.glob("results/*/*.json")
    folds = json.loads(file.read_text())["folds"]
    assert set(folds) == {"cremad -> emodb", "emodb -> cremad"}
    assert len(list(tmp_path.glob("runs/**/run.json"))) == 2 and str(tmp_path) not in file.read_text()
    text = capsys.readouterr().out
    cells = dict(
        zip(rows_with(text, "CREMA-D → EmoDB")[0], rows_with(text, "seteab-r4 epochs=1")[0], strict=True)
    )
    assert cells["figures"].endswith("(part of CREMA-D) (part of EmoDB)")
    assert cells["CREMA-D → EmoDB"] == f"{100 * folds['cremad -> emodb']['wa']:.2f}"
    assert cells["RAVDESS → EmoDB"] == cells["mean"] == "not run"

    reproduce(QUICK, output=tmp_path / "again", results=tmp_path / "results", **options)
    assert capsys.readouterr().out == text and not (tmp_path / "again").exists()


def test_tables_3_and_4_come_from_emoboxs_lists(sample_data, tmp_path, capsys):
    lists = sample_data / "emobox"
    (tmp_path / "emobox").symlink_to(lists)
    write_savee(tmp_path / "savee", lists)
    listed = read_list(lists / "data/track2/RAVDESS_selected_balenced.jsonl")
    names = [PurePosixPath(row["wav_filename"]).name for row in listed]
    write_wavs(tmp_path / "ravdess", [f"Actor_{name[-6:-4]}/{name}" for name in names])
    reproduce(QUICK, data=tmp_path, tables="3,4", models="seteab-r4", output=tmp_path / "runs")
    (file,) = tmp_path.glob("runs/results/*/*.json")
    folds, text = json.loads(file.read_text())["folds"], capsys.readouterr().out
    assert {name: fold["clips"] for name, fold in folds.items()} == {
        "ravdess -> savee": 240,
        "savee -> ravdess": 240,
    }
    cells = dict(
        zip(rows_with(text, "MELD → IEMOCAP")[0], rows_with(text, "seteab-r4 epochs=1")[0], strict=True)
    )
    assert cells["SAVEE → RAVDESS"] == f"{100 * folds['savee -> ravdess']['wa']:.2f}"
    assert cells["MELD → SAVEE"] == cells["mean"] == "not run"


def test_saved_results_go_beneath_the_papers_rows_in_both_tables(tmp_path, capsys):
    for corpus, ua in zip(PAPER["corpora"], (0.1, 0.2, 0.3, 0.4, 0.5), strict=True):
        for recipe in ["paper-seteab-r4", *["timnet", "hybrid"] * (corpus == "cremad")]:
            result = {"recipe": recipe, "protocol": "emobox", "corpora": [corpus], "overrides": []}
            result |= {"mean": {"ua": ua, "macro_f1": ua / 2}, "parameters": 4e5, "multiply_accumulates": 6e7}
            (tmp_path / corpus).mkdir(exist_ok=True)
            (tmp_path / corpus / f"{recipe}.json").write_text(json.dumps(result))
    reproduce(results=tmp_path)
    text = capsys.readouterr().out
    in_table_1, in_table_2, *_ = rows_with(text, "paper-seteab-r4")
    assert in_table_1[1:] == in_table_2[1:] and in_table_1[-1] == "30.00 / 15.00"
    assert rows_with(text, "timnet")[0][4:] == [*["not run"] * 3, "40.00 / 20.00", "not run", "not run"]
    assert rows_with(text, "hybrid")[0][0] == "not in the paper"
    cells = dict(
        zip(rows_with(text, "MELD → IEMOCAP")[0], rows_with(text, "R=4, the paper's")[0], strict=True)
    )
    assert (cells["MELD → IEMOCAP"], cells["IEMOCAP → RAVDESS"]) == ("47.08", "48.33")
    assert (tmp_path / "accuracy-against-cost.png").read_bytes().startswith(b"\x89PNG")


def test_an_unreadable_file_costs_the_exit_status_and_not_the_tables(tmp_path, monkeypatch):
    (tmp_path / "cremad").mkdir()
    monkeypatch.setattr(reproduction, "run_plan", lambda *_: notify_unreadable("a.wav is not audio"))
    with pytest.raises(typer.Exit) as ending:
        reproduce(data=tmp_path, tables="1", results=tmp_path / "results")
    assert ending.value.exit_code == 1
    assert "## Table 1" in (tmp_path / "results/seteab-tables.md").read_text()
