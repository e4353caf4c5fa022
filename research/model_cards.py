"""Write model_cards/ from the bundled checkpoints: python -m research.model_cards"""

from pathlib import Path

from emotone.checkpoint import bundled_names, locate
from emotone.cli import run
from emotone.publishing.card import BUNDLED_LICENCE, model_card


def model_cards() -> None:
    for name, card in bundled_cards().items():
        (file := Path(__file__).parents[1] / "model_cards" / f"{name}.md").write_bytes(card.encode())
        print(file)


def bundled_cards() -> dict[str, str]:
    """What model_cards/ holds, by name."""
    return {name: model_card(locate(name), name, BUNDLED_LICENCE) for name in bundled_names()}


if __name__ == "__main__":
    run(model_cards)
