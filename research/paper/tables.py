"""The SETEAB paper's four tables in Markdown, each row with our results beneath it."""

from collections.abc import Iterator
from statistics import mean
from typing import Any

from emotone.text import markdown_table
from research.paper.figures import OPEN_CORPORA, PAPER, Result, by_variant, title

NOT_RUN = "not run"
THE_PAPER = "the paper's"
Rows = dict[str, dict[str, Any]]


def paper_tables(results: list[Result]) -> str:
    within, across = by_variant(results, "emobox"), by_variant(results, "emobox-cross-corpus")
    ablations = {name for row in PAPER["ablations"].values() for name in row["recipes"]}
    in_table_1 = {name for row in PAPER["models"].values() for name in row["recipes"]}
    others = sorted({runs[0]["recipe"] for runs in within.values()} - ablations - in_table_1)
    models = {**PAPER["models"], **({"not in the paper": {"recipes": others}} if others else {})}
    blocks = [
        "# The SETEAB paper's tables, beside ours",
        "Written by `scripts/reproduce.py` from the JSON files in this folder. Our rows are named by their "
        "recipe and overrides; each is one seed. M is millions of parameters, and G is billions of "
        "multiply-accumulates for 5 s of audio, which the paper calls FLOPs.",
        "## Table 1: within each corpus",
        "UA / macro F1 (%), the mean over EmoBox's folds. EmoBox's CREMA-D split has the same speakers on "
        "both sides. An average is given only where all five corpora were run.",
        within_corpus(models, within),
        "## Table 2: ablations",
        "UA / macro F1 (%). The paper gives only averages, which a single corpus cannot be compared with.",
        within_corpus(PAPER["ablations"], within),
        "## Tables 3 and 4: across corpora",
        "WA (%) on EmoBox's four-class test lists, by training and test corpus. The last column is Table 4: "
        "the mean and standard deviation of the twelve. The paper does not state its SETEAB's rate here.",
        across_corpora(PAPER["cross_corpora"], across, beside_paper=True),
        "## Across the open corpora",
        "Not in the paper, and not comparable with its Table 3: WA (%) on all the clips of the labels that "
        "the corpora share.",
        across_corpora(OPEN_CORPORA, by_variant(results, "cross-corpus"), beside_paper=False),
    ]
    return "\n\n".join(blocks) + "\n"


def ours_for(row: dict[str, Any], variants: dict[str, list[Result]]) -> dict[str, list[Result]]:
    return {name: runs for name, runs in variants.items() if runs[0]["recipe"] in row["recipes"]}


def within_corpus(paper_rows: Rows, variants: dict[str, list[Result]]) -> str:
    corpora = PAPER["corpora"]
    rows = []
    for model, row in paper_rows.items():
        if "ua" in row:
            cells = [f"{ua:.2f} / {f1:.2f}" for ua, f1 in zip(row["ua"], row["macro_f1"], strict=True)]
            blanks = [""] * (len(corpora) + 1 - len(cells))
            rows.append([model, THE_PAPER, str(row.get("millions", "")), str(row["giga"]), *blanks, *cells])
        ours = ours_for(row, variants)
        for name, runs in ours.items():
            means = {run["corpora"][0]: run["mean"] for run in runs}
            cells = [averaged([means[corpus]]) if corpus in means else NOT_RUN for corpus in corpora]
            average = averaged(list(means.values())) if set(means) == set(corpora) else NOT_RUN
            size = [f"{runs[0]['parameters'] / 1e6:.2f}", f"{runs[0]['multiply_accumulates'] / 1e9:.3f}"]
            rows.append([model, name, *size, *cells, average])
        if not ours:
            rows.append([model, row["recipes"][0], "", "", *[NOT_RUN] * (len(corpora) + 1)])
    return markdown_table(["model", "figures", "M", "G", *map(title, corpora), "average"], rows)


def averaged(scores: list[dict[str, float]]) -> str:
    return " / ".join(f"{100 * mean(each[metric] for each in scores):.2f}" for metric in ("ua", "macro_f1"))


def across_corpora(corpora: list[str], variants: dict[str, list[Result]], beside_paper: bool) -> str:
    pairs = [(source, target) for target in corpora for source in corpora if source != target]
    rows = []
    for model, row in PAPER["models"].items():
        if beside_paper and "cross" in row:
            cells = [f"{value:.2f}" for values in row["cross"] for value in values]
            rows.append([f"{model}, {THE_PAPER}", *cells, "{:.2f} ± {:.2f}".format(*row["cross_mean"])])
        if "cross" in row and not ours_for(row, variants):
            rows.append([row["recipes"][0], *[NOT_RUN] * (len(pairs) + 1)])
        rows += cross_rows(ours_for(row, variants), pairs)
    placed = {name for row in PAPER["models"].values() for name in ours_for(row, variants)}
    rows += cross_rows({name: runs for name, runs in variants.items() if name not in placed}, pairs)
    return markdown_table(["figures", *(f"{title(a)} → {title(b)}" for a, b in pairs), "mean"], rows)


def cross_rows(variants: dict[str, list[Result]], pairs: list[tuple[str, str]]) -> Iterator[list[str]]:
    for name, runs in variants.items():
        run = max(runs, key=lambda each: len(each["corpora"]))
        scores = [run["folds"].get(f"{source} -> {target}") for source, target in pairs]
        cells = [f"{100 * each['wa']:.2f}" if each else NOT_RUN for each in scores]
        overall = f"{100 * run['mean']['wa']:.2f} ± {100 * run['std']['wa']:.2f}" if all(scores) else NOT_RUN
        yield [name, *cells, overall]
