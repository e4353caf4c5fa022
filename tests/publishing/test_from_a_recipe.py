import json

import pytest
from huggingface_hub import ModelCard

from emotone.corpora import DataSource, load_data, make_splits
from emotone.errors import EmotoneError
from emotone.training import load_recipe, train
from emotone.training.adaptation import adapt, adaptation_recipe
from tests.publishing.stand_in import TOKEN, Repository
from tests.training.conftest import calls  # noqa: F401

NAME = "org/calls"
RECIPE = ["epochs=1", "model.hidden_size=8", "model.num_levels=2", f"push_to_hub={NAME}"]


def test_a_run_publishes_itself_and_a_failed_upload_costs_no_training(hub, calls, tmp_path):  # noqa: F811
    recipe, splits = load_recipe("seteab-r4", RECIPE), make_splits(load_data(DataSource(calls)))
    hub.faults["commit"] = "drop"
    with pytest.raises(EmotoneError, match="Run the same command again"):
        train(recipe, splits, tmp_path / "run")
    assert hub.repositories[NAME].private
    trained = (tmp_path / "run" / "model.safetensors").stat().st_mtime_ns
    hub.faults.clear()
    hub.repositories[NAME].private = False
    run = train(recipe.model_copy(update={"public": True}), splits, tmp_path / "run")
    assert (run / "model.safetensors").stat().st_mtime_ns == trained

    repository = hub.repositories[NAME]
    assert repository.commits == 1
    results = ModelCard(repository.files["README.md"].decode()).data.eval_results
    assert results[0].metric_value == round(100 * json.loads((run / "run.json").read_text())["test"]["ua"], 1)
    for secret in (calls.parent.name, tmp_path.name):
        assert not [name for name, data in repository.files.items() if secret.encode() in data]


def test_an_adapted_model_is_published_with_its_score_before_and_after(hub, calls, tmp_path):  # noqa: F811
    recipe = adaptation_recipe("seteab-r4", overrides=["epochs=1", "mix={}", f"push_to_hub={NAME}"])
    report = adapt(recipe, load_data(DataSource(calls)), tmp_path / "run")
    card = ModelCard(hub.repositories[NAME].files["README.md"].decode())
    assert "after, on all labels" in card.text and report["verdict"].partition(":")[0] in card.text
    assert f"Cross-validation chose {report['winner']}" in card.text
    assert card.data.eval_results[0].metric_value == round(100 * report["after"]["ua"], 1)


@pytest.mark.parametrize(
    ("token", "message"),
    [("", "needs a Hub token"), ("hf_wrong", "hf auth login"), (TOKEN, r"is public.*public=true")],
)
def test_a_bad_token_or_a_public_repository_stops_the_run_before_it_trains(
    hub,
    calls,  # noqa: F811
    tmp_path,
    monkeypatch,
    token,
    message,
):
    hub.repositories[NAME] = Repository(private=False)
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(EmotoneError, match=message):
        train(load_recipe("seteab-r4", RECIPE), make_splits(load_data(DataSource(calls))), tmp_path / "run")
    assert not (tmp_path / "run").exists()
