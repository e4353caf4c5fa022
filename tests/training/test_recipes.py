import pytest

from emotone.errors import EmotoneError
from emotone.training import load_recipe
from emotone.training.recipe import recipe_files


@pytest.mark.parametrize("name", recipe_files())
def test_a_recipe_reads_back_as_it_was_saved(name, tmp_path):
    recipe = load_recipe(name)
    (tmp_path / "saved.yaml").write_text(recipe.to_yaml())
    assert recipe.name == name
    assert load_recipe(tmp_path / "saved.yaml") == recipe


def test_the_papers_recipe_is_whole():
    recipe = load_recipe("paper-seteab-r4")
    assert (recipe.optimizer, recipe.learning_rate, recipe.betas) == ("adam", 1e-3, (0.93, 0.98))
    assert (recipe.weight_decay, recipe.decay_per_epoch, recipe.label_smoothing) == (1e-6, 0.98, 0.1)
    assert (recipe.patience, recipe.batch_size) == (20, 32)
    used = {name: chance for name, chance in recipe.augmentation if chance}
    assert used == dict.fromkeys(["shift", "pitch", "speed", "stretch", "masks"], 0.2)


def test_overrides_reach_into_sections_and_can_empty_them():
    recipe = load_recipe("seteab-r2", ["learning_rate=3e-4", "model.dropout=0", "augmentation={}"])
    assert recipe.learning_rate == 3e-4
    assert recipe.model == {"type": "seteab", "subsampling": 2, "dropout": 0}
    assert not any(chance for _, chance in recipe.augmentation)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_extends_its_neighbour_however_it_is_saved(tmp_path, encoding):
    (tmp_path / "team.yaml").write_text("extends: seteab-r4\r\nlabels: [colère, joie]\r\n", encoding)
    (tmp_path / "mine.yaml").write_text("extends: team.yaml\nepochs: 2\n", encoding)
    recipe = load_recipe(tmp_path / "mine.yaml")
    assert (recipe.name, recipe.epochs, recipe.labels) == ("mine", 2, ["colère", "joie"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epohcs: 3", "epohcs: there is no such key"),
        ("learning_rate: 0,001", "learning_rate: Input should be a valid number"),
        ("learning_rate: .nan", "learning_rate"),
        ("format_version: 2", "Upgrade emotone"),
        ("epochs: 3\nepochs: 4", "'epochs' is given twice"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: nothing", "There is no recipe 'nothing'"),
        ("name: 2024-13-45", "not valid YAML"),
        ("", "is not a recipe"),
        ("a:\n\tb: 1", "not valid YAML"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(EmotoneError, match=message):
        load_recipe(tmp_path / "mine.yaml")


@pytest.mark.parametrize("override", ["epochs", "epochs=", "epochs= "])
def test_an_override_needs_a_value(override):
    with pytest.raises(EmotoneError, match="Write KEY=VALUE"):
        load_recipe("seteab-r4", [override])


def test_another_type_of_model_inherits_only_the_options_that_it_has(tmp_path):
    (tmp_path / "team.yaml").write_text("extends: seteab-r2\nmodel: {hidden_size: 32, expansion: 2}\n")
    (tmp_path / "mine.yaml").write_text("extends: team.yaml\nmodel: {type: timnet}\n")
    assert load_recipe(tmp_path / "mine.yaml").model == {"type": "timnet", "hidden_size": 32}
    assert load_recipe("timnet").model == {"type": "timnet"}
