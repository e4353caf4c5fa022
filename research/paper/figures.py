"""The SETEAB paper's figures, and our saved results to set beside them."""

import tomllib
from pathlib import Path
from typing import Any

from emotone.corpora import CORPORA
from emotone.files import read_json

PAPER: dict[str, Any] = tomllib.loads(Path(__file__).with_name("paper.toml").read_text(encoding="utf-8"))
OPEN_CORPORA = ["cremad", "ravdess", "emovo", "emodb"]  # to be had without applying for a licence

Result = dict[str, Any]  # one recipe under one protocol, as `reproduce` saves it


def title(corpus: str) -> str:
    return CORPORA[corpus].title


def variant(result: Result) -> str:
    """A recipe's name, with its overrides, and a warning if it ran on less than the whole corpus."""
    warnings = [f"(part of {title(corpus)})" for corpus in result.get("incomplete", [])]
    return " ".join([result["recipe"], *result["overrides"], *warnings])


def read_results(folder: Path) -> list[Result]:
    contents = [read_json(file) for file in sorted(folder.glob("*/*.json"))]
    return [each for each in contents if isinstance(each, dict) and {"protocol", "overrides"} <= set(each)]


def by_variant(results: list[Result], protocol: str) -> dict[str, list[Result]]:
    variants: dict[str, list[Result]] = {}
    for result in results:
        if result["protocol"] == protocol:
            variants.setdefault(variant(result), []).append(result)
    return dict(sorted(variants.items()))
