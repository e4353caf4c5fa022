"""The figures on a model's card, all from the files that training and evaluation wrote."""

from typing import Any

from huggingface_hub import EvalResult

from emotone.corpora import CORPORA
from emotone.evaluation.concordance import ratings_table
from emotone.evaluation.metrics import METRICS_KEY
from emotone.labels import NO_VOICE, VOICE
from emotone.publishing.record import Record
from emotone.text import escaped, markdown_table, percent

CARD_METRICS = {"ua": "UA", "wa": "WA", "macro_f1": "macro F1"}
HEADER = ["clips", *(f"{metric} (%)" for metric in CARD_METRICS.values()), "calibration error"]
HEADLINES = ("recall", "conversation", "meetings")  # the rows that a card opens with
CLASSES_IN_A_SENTENCE = 8

SEXES = ("female", "male")
CROSS_VALIDATION = "cross-validation"  # in place of a split, where `adapt` scored every clip once
ADAPTATION_ROWS = {
    "before": "before, on all labels",
    "after": "after, on all labels",
    "before_in_common": "before, on the labels in common",
    "after_in_common": "after, on the labels in common",
}


def adaptation_rows(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The scores in an adaptation.json by their titles, without those that repeat the first two."""
    rows = {row: report.get(key) for key, row in ADAPTATION_ROWS.items()}
    repeats = (
        report.get("before") and (report["after_in_common"] or {}).get("clips") == report["after"]["clips"]
    )
    return {row: scores for row, scores in list(rows.items())[: 2 if repeats else None] if scores}


def title(corpus: str) -> str:
    if corpus == "own":
        return "the publisher's own recordings"
    return CORPORA[corpus].title if corpus in CORPORA else f"{corpus} recordings"


def scored(record: Record) -> tuple[dict[str, Any], list[str], str]:
    """The fullest scores that chose nothing, or else the validation's; their corpora; and their split."""
    if record.metrics:
        return record.metrics, record.metrics["corpora"], record.metrics["split"]
    if record.adaptation.get("split") == CROSS_VALIDATION:
        return record.adaptation["after"], record.run.get("corpora", []), CROSS_VALIDATION
    split = "test" if record.run.get("test") else "validation"
    if not (scores := record.run.get(split)):
        return {}, [], split
    clips = {"clips": part["clips"]} if (part := record.run.get("data", {}).get(split)) else {}
    return clips | scores, list(scores.get("by_corpus") or record.run["corpora"]), split


def eval_results(record: Record) -> list[EvalResult]:
    """The Hub's `model-index`."""
    scores, corpora, split = scored(record)
    parts = {name: ([name], part) for name, part in scores.get("by_corpus", {}).items()}
    figures = [
        (names, metric, f"{name} (%)", round(100 * part[metric], 1))
        for names, part in parts.values() or [(corpora, scores)]
        for metric, name in CARD_METRICS.items()
        if metric in part and not _only_ratings(record, scores)
    ]
    figures += [
        (corpora, "ccc", f"CCC of {name}", round(each["ccc"], 3))
        for name, each in scores.get("ratings", {}).items()
    ]
    return [
        EvalResult(
            task_type="audio-classification",
            dataset_type="+".join(names) or "own",
            dataset_name=", ".join(map(title, names)) or title("own"),
            dataset_split=split,
            metric_type=metric,
            metric_name=name,
            metric_value=value,
        )
        for names, metric, name, value in figures
    ]


def _only_ratings(record: Record, scores: dict[str, Any]) -> bool:
    """Then every clip has the label `voice`, and an accuracy would flatter."""
    return "ratings" in scores and scores.get("labels", record.labels[:-1]) == [VOICE]


def claims(record: Record) -> list[str]:
    """What a card opens with. Each is a figure, so that none can outlive the weights that earned it."""
    scores, corpora, split = scored(record)
    found = []
    if ratings := scores.get("ratings"):
        listed = ", ".join(f"{escaped(name)} {each['ccc']:.2f}" for name, each in ratings.items())
        found.append(f"Concordance with the raters (CCC) on {_clips(corpora, split)}: {listed}.")
    if (classes := _by_recall(scores)) and not _only_ratings(record, scores):
        recalls = [f"{escaped(label)} {percent(part['recall'])}%" for label, part in classes.items()]
        listed = ", ".join(recalls)
        if len(recalls) > CLASSES_IN_A_SENTENCE:
            listed = f"from {', '.join(recalls[:3])} down to {', '.join(recalls[-3:])}"
        found.append(f"Recall on {_clips(corpora, split)}: {listed}.")
    for row in filter(None, (measured_row(record, subject) for subject in HEADLINES)):
        parts = ", ".join(f"{name} {shown(part, row['unit'])}" for name, part in row["parts"].items())
        figure = shown(row["value"], row["unit"]) + (f" ({parts})" if parts else "")
        subject = row["title"].replace(": ", ", on ")
        found.append(escaped(f"{subject[0].upper()}{subject[1:]}: {figure}."))
    return found


def measured_row(record: Record, subject: str) -> dict[str, Any] | None:
    """The robustness benchmark's last row on a subject, which is its widest."""
    rows = [row for key, row in _rows(record.robustness).items() if subject in f"{key} {row['title']}"]
    return next((row for row in reversed(rows) if row["value"] is not None), None)


def _rows(robustness: dict[str, Any]) -> dict[str, Any]:
    """A file that still has targets took each sex's figure from fewer corpora than the total beside it."""
    rows = dict(robustness.get("rows", {}))
    for key, row in rows.items():
        if "target" in row and (others := {name: x for name, x in row["parts"].items() if name not in SEXES}):
            rows[key] = row | {"parts": others}
    return rows


def _robustness_blocks(robustness: dict[str, Any], name: str) -> list[str]:
    about = "From emotone's robustness benchmark."
    if "strangers_ua" in robustness["rows"]:
        about += " The four classes are angry, happy, neutral and sad, so chance is 25%."
    table = robustness_markdown(robustness | {"model": name, "rows": _rows(robustness)})
    return ["### Outside its training data", about, table.strip()]


def _clips(corpora: list[str], split: str) -> str:
    named = {"all": "all the clips", CROSS_VALIDATION: "the cross-validated clips"}
    clips = named.get(split, f"the {escaped(split)} clips")
    return f"{clips} of {escaped(', '.join(map(title, corpora))) or title('own')}"


def _by_recall(scores: dict[str, Any]) -> dict[str, dict[str, float]]:
    return dict(sorted(scores.get("classes", {}).items(), key=lambda item: -item[1]["recall"]))


def _class_blocks(scores: dict[str, Any]) -> list[str]:
    rows, confusion = [], scores.get("confusion", {})
    for label, part in _by_recall(scores).items():
        said = dict(
            zip(confusion["columns"], confusion["counts"][confusion["rows"].index(label)], strict=True)
        )
        mistaken = max(said, key=lambda other: said[other] * (other != label))
        mistake = f"{mistaken} ({percent(said[mistaken] / part['clips'])}%)"
        shares = (percent(part["recall"]), percent(part["precision"]))
        rows.append([label, f"{part['clips']:,}", *shares, mistake if part["recall"] < 1 else ""])
    header = ["class", "clips", "recall (%)", "precision (%)", "most often taken for"]
    return ["### By class", markdown_table(header, rows)] if rows else []


def result_blocks(record: Record, name: str) -> list[str]:
    scores, corpora, split = scored(record)
    blocks = []
    caveats = (
        "\n".join(f"- {escaped(caveat)}" for caveat in _caveats(record, scores, corpora, split))
        if scores
        else ""
    )
    if _only_ratings(record, scores):
        blocks += [f"On {_clips(corpora, split)}.", ratings_table(scores["ratings"]), caveats]
    elif scores:
        parts = {"all": scores}
        if len(scores.get("by_corpus", {})) > 1:
            parts |= {title(corpus): part for corpus, part in scores["by_corpus"].items()}
        by_sex = scores.get("by_sex", {})
        sexed = sum(part["clips"] for part in by_sex.values())
        if comparable := sexed == scores.get("clips"):
            parts |= by_sex
        blocks += [
            f"On {_clips(corpora, split)}. {METRICS_KEY}",
            markdown_table(["clips of", *HEADER], [_row(part, figures) for part, figures in parts.items()]),
            caveats,
        ]
        if by_sex and not comparable:
            blocks += [
                f"The speaker's sex is known for only {sexed:,} of those clips, so these rows compare with "
                "each other, and not with the total.",
                markdown_table(["clips of", *HEADER], [_row(sex, part) for sex, part in by_sex.items()]),
            ]
        blocks += _class_blocks(scores)
        if "ratings" in scores:
            blocks += ["### Ratings", ratings_table(scores["ratings"])]
    if report := record.adaptation:
        rows = [_row(row, scores) for row, scores in adaptation_rows(report).items()]
        blocks += [
            "### Before and after adaptation",
            f"From `emotone adapt`, on its {escaped(report['split'])} clips. In brackets: 95% intervals.",
            markdown_table(["model", *HEADER], rows) if rows else "",
            escaped(report.get("verdict", "")),
            "\n".join(f"- {escaped(caveat)}" for caveat in report["caveats"]),
        ]
    if record.robustness:
        blocks += _robustness_blocks(record.robustness, name)
    return blocks or ["No score was recorded with this checkpoint."]


def _row(name: str, scores: dict[str, Any]) -> list[str]:
    cells = []
    for metric in CARD_METRICS:
        interval = scores.get("intervals", {}).get(metric)
        cells.append(
            percent(scores[metric]) + (f" ({' to '.join(map(percent, interval))})" if interval else "")
        )
    return [name, f"{scores['clips']:,}" if "clips" in scores else "", *cells, f"{scores['ece']:.3f}"]


def _caveats(record: Record, scores: dict[str, Any], corpora: list[str], split: str) -> list[str]:
    caveats = list(scores.get("caveats", []))
    if "resampled" in scores:
        caveats.insert(0, f"In brackets: 95% intervals, by resampling {scores['resampled']['unit']}.")
    if split == "validation":
        caveats.append("These clips also chose the epoch and the temperature, so the scores are optimistic.")
    data = {} if record.metrics else record.run.get("data", {}).get(split, {})
    if why := data.get("optimistic"):
        caveats.append(f"The scores are optimistic, because {why}.")
    if data and (absent := [label for label in record.labels if label not in (*data["labels"], NO_VOICE)]):
        caveats.append(f"The scores leave out {', '.join(absent)}, which these clips lack.")
    if "resd" in corpora:
        caveats.append("RESD is split by dialogue. It names no actors, so a voice may be on both sides.")
    return caveats


def shown(value: float, unit: str) -> str:
    if unit in ("%", "points"):
        return f"{100 * value:.1f}" + "%" * (unit == "%")
    return f"{value:.3f}" if unit == "error" else f"{value:.1f}"


def robustness_markdown(result: dict[str, Any]) -> str:
    """The table of the robustness benchmark's results."""
    rows = []
    for row in result["rows"].values():
        unit = row["unit"]
        suffix = f" {unit}" if unit in ("points", "an hour") else ""
        rows.append(
            [
                row["title"].replace("strangers", "RAVDESS, EMOVO and URDU"),  # as older files call them
                "not measured" if row["value"] is None else shown(row["value"], unit) + suffix,
                row.get("missing")
                or ", ".join(f"{name} {shown(part, unit)}" for name, part in row["parts"].items()),
            ]
        )
    notes = "\n".join(f"- {escaped(note)}" for note in [*how_measured(result), *result["caveats"]])
    return f"{markdown_table(['test', result['model'], 'parts'], rows)}\n\n{notes}\n"


def how_measured(result: dict[str, Any]) -> list[str]:
    """Older results record no samples and no precision."""
    limited = f", sampled with --limit {result['limit']} --seed {result['seed']}" if result["limit"] else ""
    notes = [f"Clips{limited}: {', '.join(f'{name} {count}' for name, count in result['clips'].items())}."]
    if samples := result.get("samples"):
        notes.append(
            f"Figures on altered audio come from one seeded sample of at most {samples['paired']} clips of "
            "each corpus, and are compared with the same clips as recorded."
        )
        if "everyday_neutral" in result["rows"]:
            notes[-1] += (
                " Those on UA and on changed labels use RAVDESS, EMOVO and URDU. "
                f"Read speech is a sample of at most {samples['read']} clips of each corpus."
            )
    return notes + [f"Scored with --{name}." for name in ("int8", "bfloat16") if result.get(name)]
