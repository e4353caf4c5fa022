"""The figures on a model's card, all from the files that training and evaluation wrote."""

from typing import Any

from huggingface_hub import EvalResult

from emotone.corpora import CORPORA
from emotone.evaluation.tables import escaped, markdown_table, percent
from emotone.evaluation.yardstick import shown, yardstick_markdown
from emotone.evaluation.yardstick_rows import SEXES
from emotone.inference import NO_VOICE
from emotone.publishing.record import Record

METRICS = {"ua": "UA", "wa": "WA", "macro_f1": "macro F1"}
HEADER = ["clips", *(f"{metric} (%)" for metric in METRICS.values()), "calibration error"]
ADAPTATION_ROWS = {
    "before_in_common": "before, on the labels in common",
    "after_in_common": "after, on the labels in common",
    "after": "after, on all labels",
}
HEADLINES = ("recall", "conversation", "meetings")  # the subjects in the yardstick that a card opens with
CLASSES_IN_A_SENTENCE = 8
KEY = (
    "UA is the mean of the classes' recalls, and WA the share of clips that are right. Calibration error is "
    "the mean gap between a score and how often it is right."
)


def title(corpus: str) -> str:
    if corpus == "own":
        return "the publisher's own recordings"
    return CORPORA[corpus].title if corpus in CORPORA else f"{corpus} recordings"


def scored(record: Record) -> tuple[dict[str, Any], list[str], str]:
    """The fullest scores that chose nothing, or else the validation's; their corpora; and their split."""
    if record.metrics:
        return record.metrics, record.metrics["corpora"], record.metrics["split"]
    split = "test" if record.run.get("test") else "validation"
    if not (scores := record.run.get(split)):
        return {}, [], split
    clips = {"clips": part["clips"]} if (part := record.run.get("data", {}).get(split)) else {}
    return clips | scores, list(scores.get("by_corpus") or record.run["corpora"]), split


def eval_results(record: Record) -> list[EvalResult]:
    """The Hub's `model-index`."""
    scores, corpora, split = scored(record)
    parts = {name: ([name], part) for name, part in scores.get("by_corpus", {}).items()}
    return [
        EvalResult(
            task_type="audio-classification",
            dataset_type="+".join(names) or "own",
            dataset_name=", ".join(map(title, names)) or title("own"),
            dataset_split=split,
            metric_type=metric,
            metric_name=f"{name} (%)",
            metric_value=round(100 * part[metric], 1),
        )
        for names, part in parts.values() or [(corpora, scores)]
        for metric, name in METRICS.items()
        if metric in part
    ]


def claims(record: Record) -> list[str]:
    """What a card opens with. Each is a figure, so that none can outlive the weights that earned it."""
    scores, corpora, split = scored(record)
    found = []
    if classes := _by_recall(scores):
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
    """The yardstick's last row on a subject, which is its widest."""
    rows = [row for key, row in _rows(record.yardstick).items() if subject in f"{key} {row['title']}"]
    return next((row for row in reversed(rows) if row["value"] is not None), None)


def _rows(yardstick: dict[str, Any]) -> dict[str, Any]:
    """A file that still has targets took each sex's figure from fewer corpora than the total beside it."""
    rows = dict(yardstick.get("rows", {}))
    for key, row in rows.items():
        if "target" in row and (others := {name: x for name, x in row["parts"].items() if name not in SEXES}):
            rows[key] = row | {"parts": others}
    return rows


def _yardstick_blocks(yardstick: dict[str, Any], name: str) -> list[str]:
    about = "From `emotone yardstick`."
    if four := yardstick["rows"].get("strangers_ua"):
        about += " Strangers are the speakers of RAVDESS, EMOVO and URDU." * ("strangers" in four["title"])
        about += " The four classes are angry, happy, neutral and sad, so chance is 25%."
    table = yardstick_markdown(yardstick | {"model": name, "rows": _rows(yardstick)})
    return ["### Outside its training data", about, table.strip()]


def _clips(corpora: list[str], split: str) -> str:
    clips = "all the clips" if split == "all" else f"the {escaped(split)} clips"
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
    if scores:
        parts = {"all": scores}
        if len(scores.get("by_corpus", {})) > 1:
            parts |= {title(corpus): part for corpus, part in scores["by_corpus"].items()}
        by_sex = scores.get("by_sex", {})
        sexed = sum(part["clips"] for part in by_sex.values())
        if comparable := sexed == scores.get("clips"):
            parts |= by_sex
        blocks += [
            f"On {_clips(corpora, split)}. {KEY}",
            markdown_table(["clips of", *HEADER], [_row(part, figures) for part, figures in parts.items()]),
            "\n".join(f"- {escaped(caveat)}" for caveat in _caveats(record, scores, corpora, split)),
        ]
        if by_sex and not comparable:
            blocks += [
                f"The speaker's sex is known for only {sexed:,} of those clips, so these rows compare with "
                "each other, and not with the total.",
                markdown_table(["clips of", *HEADER], [_row(sex, part) for sex, part in by_sex.items()]),
            ]
        blocks += _class_blocks(scores)
    if report := record.adaptation:
        rows = [_row(row, report[key]) for key, row in ADAPTATION_ROWS.items() if report[key]]
        blocks += [
            "### Before and after adaptation",
            f"From `emotone adapt`, on its {escaped(report['split'])} clips. In brackets: 95% intervals.",
            markdown_table(["model", *HEADER], rows),
            "\n".join(f"- {escaped(caveat)}" for caveat in report["caveats"]),
        ]
    if record.yardstick:
        blocks += _yardstick_blocks(record.yardstick, name)
    return blocks or ["No score was recorded with this checkpoint."]


def _row(name: str, scores: dict[str, Any]) -> list[str]:
    cells = []
    for metric in METRICS:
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
