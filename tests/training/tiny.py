from emotone.training import load_recipe

TINY = ["model.hidden_size=8", "model.num_levels=2", "batch_size=8", "precision=float32", "epochs=3"]


def tiny_recipe(*overrides, name="seteab-r4"):
    return load_recipe(name, [*TINY, *overrides])
