import json

from safetensors.torch import load_file

from emotone.training import load_recipe

TINY = ["model.hidden_size=8", "model.num_levels=2", "batch_size=8", "precision=float32", "epochs=3"]


def tiny_recipe(*overrides, name="seteab-r4"):
    return load_recipe(name, [*TINY, *overrides])


def record(run):
    return json.loads((run / "run.json").read_text())


def weights(run):
    return load_file(run / "model.safetensors")
