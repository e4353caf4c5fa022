"""Write model_cards/ from the bundled checkpoints: python scripts/model_cards.py"""

from pathlib import Path

from emotone.cli import run
from emotone.publishing import bundled_cards


def model_cards() -> None:
    for name, card in bundled_cards().items():
        (file := Path(__file__).parents[1] / "model_cards" / f"{name}.md").write_bytes(card.encode())
        print(file)


if __name__ == "__main__":
    run(model_cards)
