"""Whether an adaptation helped: the scores before and after on the same clips, and one plain sentence."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from emotone.errors import EmotoneError
from emotone.evaluation.concordance import ratings_table, shown_ccc
from emotone.evaluation.evaluating import interval_caveats
from emotone.evaluation.metrics import UA_KEY, paired_difference
from emotone.evaluation.scored_clips import ScoredClips
from emotone.labels import NO_VOICE, match_labels
from emotone.publishing.card_results import CROSS_VALIDATION, adaptation_rows
from emotone.text import markdown_table

# The smallest gain in UA that is worth more labelling.
USEFUL_GAIN = 0.05
# A test finds a true gain four times in five if it is this many half-widths of its 95% interval.
POWER = 1.43
LEAST_GROWTH = 0.25


def before_and_after(
    after: ScoredClips,
    base_answers: pd.DataFrame,
    split: str,
    caveats: Sequence[str],
    rejected: ScoredClips | None = None,
) -> dict[str, Any]:
    """The content of adaptation.json. If the starting model was kept, `rejected` is its best rival."""
    report: dict[str, Any] = dict.fromkeys(("before", "after", "before_in_common", "after_in_common"))
    report |= {"split": split, "caveats": [*caveats, *interval_caveats(after)]}
    verdicts = []
    if len(set(after.labels) - {NO_VOICE}) > 1:
        names = _in_our_words(list(base_answers.columns), after.labels)
        unrestricted = ScoredClips.of(after.clips, base_answers, names)
        before = unrestricted.among(after.labels)
        common = [label for label in after.classes if label in names.values() and label != NO_VOICE]
        report |= {"before": _scores(before), "after": _scores(after)}
        if len(common) > 1:
            report["before_in_common"] = _scores(unrestricted.among(common))
            report["after_in_common"] = _scores(after.among(common))
        else:
            report["caveats"].append(
                "The starting model knows fewer than two of these labels, so the score before is chance."
            )
        report["gain"] = _gain(after if rejected is None else rejected, before)
        verdicts.append(_verdict(report, after, kept=rejected is not None))
    if ratings := after.rating_scores():
        report["ratings"] = ratings
        shown = ", ".join(f"{name} {shown_ccc(scores)}" for name, scores in ratings.items())
        verdicts.append(f"CCC on the {split} clips: {shown}.")
    return report | {"verdict": " ".join(verdicts)}


def _in_our_words(base_labels: list[str], labels: list[str]) -> dict[str, str]:
    try:
        return match_labels(base_labels, labels, {})
    except EmotoneError:  # none in common, which is a reason to adapt
        return {}


def _scores(scored: ScoredClips) -> dict[str, Any]:
    sizes = {"labels": scored.classes, "clips": len(scored)}
    return sizes | scored.scores() | {"intervals": scored.intervals(), "recalls": scored.recalls()}


def _gain(after: ScoredClips, before: ScoredClips) -> dict[str, Any]:
    """Resampling a few speakers can show less doubt than resampling their clips, so the wider counts."""
    (gain, by_unit), (_, by_clip) = (
        paired_difference(after.references, after.probabilities, before.probabilities, groups)
        for groups in (after.independent_units()[1], list(map(str, range(len(after)))))
    )
    return {"ua": gain, "interval": [min(by_unit[0], by_clip[0]), max(by_unit[1], by_clip[1])]}


def _verdict(report: dict[str, Any], after: ScoredClips, kept: bool) -> str:
    gain, (low, high) = report["gain"]["ua"], report["gain"]["interval"]
    change = f"{100 * gain:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f})"
    scores = f"UA went from {report['before']['ua']:.1%} to {report['after']['ua']:.1%}, {change}."
    if kept:
        scores = f"Adapting changed UA by {change}, so the starting model is kept, with your labels."
    elif low > 0:
        return f"Better: {scores}"
    elif high < 0:
        return f"Worse: {scores} Use the starting model, or add training clips like the scored ones."
    return f"No clear gain: {scores} {_what_would_tell(after, gain, (high - low) / 2, report['split'])}"


def _what_would_tell(after: ScoredClips, gain: float, half_width: float, split: str) -> str:
    """An interval narrows with the square root of the data. Two clips' worth is the least that it can be."""
    sought, half_width = max(gain, USEFUL_GAIN), max(half_width, 2 / len(after))
    if gain + half_width < sought:
        return f"These clips rule out a gain of {100 * sought:.0f} points; more speakers may bring one."
    growth = max((POWER * half_width / sought) ** 2 - 1, LEAST_GROWTH)
    unit, names = after.independent_units()
    clips = f"{_roughly(growth * len(after)):,} more {f'{split} ' * (split != CROSS_VALIDATION)}clips"
    speakers = _roughly(growth * len(set(names)))
    source = f"{speakers:,} more speaker{'s' * (speakers > 1)}" if unit == "speakers" else "several speakers"
    return f"About {clips}, from {source}, would tell whether it gains {100 * sought:.0f} points."


def _roughly(count: float) -> int:
    """Up to the next round figure."""
    step = 10 ** max(math.floor(math.log10(count) - 0.3), 0)
    return int(math.ceil(count / step) * step)


def report_tables(report: dict[str, Any]) -> str:
    blocks = []
    if candidates := report.get("candidates"):
        rows = [[name, f"{ua:.1%}", "chosen" * (name == report["winner"])] for name, ua in candidates.items()]
        blocks.append(markdown_table(["candidate", "cross-validated UA", ""], rows))
    if report["after"]:
        before, after = (report[key]["recalls"] for key in ("before", "after"))
        rows = [[label, f"{before[label]:.0%}", f"{after[label]:.0%}"] for label in after]
        blocks.append(markdown_table(["label", "recall before", "recall after"], rows))
        rows = [
            [
                title,
                str(len(scores["labels"])),
                str(scores["clips"]),
                "{:.1%} ({:.1%} to {:.1%})".format(scores["ua"], *scores["intervals"]["ua"]),
                f"{scores['wa']:.1%}",
            ]
            for title, scores in adaptation_rows(report).items()
        ]
        header = [f"{report['split']} clips", "labels", "clips", "UA (95% interval)", "WA"]
        blocks += [markdown_table(header, rows), UA_KEY]
    if "ratings" in report:
        blocks.append(ratings_table(report["ratings"]))
    return "\n\n".join(blocks)
