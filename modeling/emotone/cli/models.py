"""`emotone models`"""

import textwrap

from emotone.text import printable


def models() -> None:
    """List the bundled models, and the labels that each says."""
    from emotone.checkpoint import BUNDLED, DEFAULT_MODEL, GRAPH, bundled_names, read_config

    for name in sorted(bundled_names(), key=lambda name: (name != DEFAULT_MODEL, name)):
        folder = BUNDLED / name
        size = sum(file.stat().st_size for file in folder.glob("*.safetensors")) / 1e6
        needs = (
            "runs on the base install"
            if (folder / GRAPH).exists()
            else "needs emotone[torch], and fetches its backbones at first use"
        )
        print(f"{name}{' (the default)' * (name == DEFAULT_MODEL)}: {size:.1f} MB, {needs}")
        labels = printable(", ".join(read_config(folder)["labels"]))
        print(textwrap.fill(labels, 100, initial_indent="    ", subsequent_indent="    "))
