"""What a speaker's baseline and --min-score are worth.

python -m research.measure_baseline MODEL --data ROOT --output DIR [--test]
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from emotone import Recognizer
from emotone.cli import run
from emotone.corpora import column, combine, label_names, load_corpus, take, waveforms
from emotone.evaluation.metrics import score
from emotone.evaluation.overlap import listed_as
from emotone.files import write_text
from emotone.inference.baseline import GIVEN, RUNNING, Judge, Rule, log_odds
from emotone.labels import NEUTRAL, NO_VOICE
from emotone.text import markdown_table, percent
from research.robustness.bench import FOUR, TEST_CORPORA

VALIDATION_CORPORA = ("ravdess", "emovo")  # URDU's speakers each have one emotion
DRAWS, BASELINE_CLIPS, JOINED_CLIPS, CONSTANT_CLIPS = 10, 3, 40, 20
MIN_SCORES = (0, 0.5, 0.6, 0.7, 0.8)
FACTS = ["speaker", "label", "seconds"]


def clip_scores(recognizer: Recognizer, root: Path, corpus: str, folder: Path) -> pd.DataFrame:
    """Each clip's own probabilities, which a baseline only corrects. They are saved, and scored once."""
    if not (file := folder / f"{corpus}.csv").exists():
        table = combine(load_corpus(corpus, root / corpus).values())
        table = take(table, np.flatnonzero(np.isin(label_names(table), FOUR)))
        rows, clips = zip(*waveforms(table), strict=True)
        found = recognizer.predict(list(clips), 16_000, baseline=False)
        frame = pd.DataFrame([each.scores for each in found])
        frame["speaker"] = np.array(column(table, "speaker"))[list(rows)]
        frame["label"] = np.array(label_names(table))[list(rows)]
        frame["seconds"] = [each.duration - each.seconds[NO_VOICE] for each in found]
        write_text(file, frame.to_csv(index=False, float_format="%.5g"))
    return pd.read_csv(file)


def draws(clips: pd.DataFrame) -> Iterator[tuple[np.random.Generator, pd.DataFrame]]:
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        yield from ((rng, own) for _, own in clips.groupby("speaker") if set(own["label"]) == set(FOUR))


def probabilities(clips: pd.DataFrame) -> pd.DataFrame:
    return clips.drop(columns=FACTS)


def judged(clips: pd.DataFrame, judge: Judge) -> pd.DataFrame:
    """As `predict` treats them when they are one speaker's spans, in this order."""
    raw, rows = probabilities(clips), []
    for scores, seconds in zip(raw.to_numpy(), clips["seconds"], strict=True):
        rows.append(judge.correct(scores))
        judge = judge.after(scores, seconds)
    return clips.assign(**dict(zip(raw.columns, np.transpose(rows), strict=True)))


def figures(clips: pd.DataFrame) -> dict[str, float]:
    """UA is by the best of four labels; the rest is by the label that users see."""
    scores, truth = probabilities(clips), clips["label"].to_numpy()
    said, best = scores.idxmax(axis=1).to_numpy(), scores[FOUR].idxmax(axis=1).to_numpy()
    references = np.array([scores.columns.get_loc(label) for label in truth])
    return {
        "ua": np.mean([np.mean(best[truth == label] == label) for label in FOUR]),
        "neutral": np.mean(said[truth == NEUTRAL] == NEUTRAL),
        "ece": score(references, scores.to_numpy())["ece"],
    }


def with_given(clips: pd.DataFrame, rule: Rule = GIVEN) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each speaker's other clips, alone and against three of their neutral ones."""
    neutral, alone, against = probabilities(clips).columns.get_loc(NEUTRAL), [], []
    for rng, own in draws(clips):
        calm = own[own["label"] == NEUTRAL].sample(BASELINE_CLIPS, random_state=rng)
        odds = np.average(log_odds(probabilities(calm).to_numpy(), neutral), axis=0, weights=calm["seconds"])
        alone.append(own.drop(calm.index))
        against.append(
            judged(
                alone[-1], Judge(list(probabilities(clips))[:-1], (odds, calm["seconds"].sum()), rule=rule)
            )
        )
    return pd.concat(alone), pd.concat(against)


def with_running(
    clips: pd.DataFrame, mood: str | None, rule: Rule = RUNNING
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Recordings of one speaker's clips, drawn with repeats: all of one mood, or a fifth emotional."""
    judge, alone = Judge(list(probabilities(clips))[:-1], learns=True, rule=rule), []
    for rng, own in draws(clips):
        calm, emotional = own["label"] == NEUTRAL, JOINED_CLIPS // 5
        parts = (
            [(own["label"] == mood, CONSTANT_CLIPS)] if mood else [(calm, 4 * emotional), (~calm, emotional)]
        )
        drawn = pd.concat(own[rows].sample(count, replace=True, random_state=rng) for rows, count in parts)
        alone.append(drawn.sample(frac=1, random_state=rng))
    return pd.concat(alone), pd.concat(judged(recording, judge) for recording in alone)


def kept(clips: pd.DataFrame) -> float:
    return float(np.mean(probabilities(clips).idxmax(axis=1) == clips["label"]))


def corpus_row(name: str, clips: pd.DataFrame) -> list[str]:
    given, joined = (
        [figures(each) for each in pair] for pair in (with_given(clips), with_running(clips, None))
    )
    pairs = [[percent(each[metric]) for each in given] for metric in ("ua", "neutral")]
    pairs.append([f"{each['ece']:.2f}" for each in given])
    pairs.append([percent(each["ua"]) for each in joined])
    pairs += [[percent(kept(each)) for each in with_running(clips, mood)] for mood in ("angry", "sad")]
    return [name, *(" / ".join(pair) for pair in pairs)]


def neutral_time(recognizer: Recognizer, recordings: dict[Path, Path | None], baseline: bool) -> str:
    seconds = Counter[str]()
    for file, turns in recordings.items():
        seconds.update(recognizer.predict(file, spans=turns, baseline=None if baseline else False).seconds)
    return percent(seconds[NEUTRAL] / (seconds.total() - seconds[NO_VOICE] - seconds["unsure"]))


def conversation_rows(recognizer: Recognizer, root: Path) -> Iterator[list[str]]:
    """AMI's excerpts, and the Sarawak conversations that no bundled model is trained on."""
    meetings = {}
    for turns in sorted((root / "ami").rglob("*.rttm")):
        names = {line.split()[1] for line in turns.read_text(encoding="utf-8").splitlines()}
        meetings |= {
            file: turns for name in sorted(names) if (file := turns.with_name(f"{name}.wav")).exists()
        }
    table = combine(load_corpus("sarawak", root / "sarawak").values())
    unseen = take(table, np.flatnonzero(listed_as(table, ("validation", "test"))))
    files = sorted({Path(cell["path"]) for cell in column(unseen, "audio")})
    talks = {file: root / "sarawak" / "rttm" / f"{file.stem}.rttm" for file in files}
    for name, recordings in {"AMI": meetings, "Sarawak": talks}.items():
        ways = (dict.fromkeys(recordings), recordings)
        yield [name, *(" / ".join(neutral_time(recognizer, way, on) for on in (False, True)) for way in ways)]


def min_score_rows(clips: pd.DataFrame) -> Iterator[list[str]]:
    scores = probabilities(clips)
    right = scores.idxmax(axis=1) == clips["label"]
    for least in MIN_SCORES:
        sure = scores.max(axis=1) >= least
        yield [str(least), percent(right[sure].mean()), percent(sure.mean())]


def measure_baseline(
    model: str,
    data: Annotated[Path, typer.Option(help="Holds a folder for each corpus, by its name.")],
    output: Annotated[Path, typer.Option(help="A folder for the clips' scores and baseline.md.")],
    test: Annotated[bool, typer.Option("--test", help="Add the test corpora.")] = False,
    device: str = "cpu",
    int8: bool = False,
) -> None:
    recognizer = Recognizer(model, device=device, int8=int8)
    names = VALIDATION_CORPORA + TEST_CORPORA * test
    corpora = {name: clip_scores(recognizer, data, name, output) for name in names}
    header = [
        "corpus",
        "given: UA",
        "neutral's recall",
        "calibration error",
        "learned: UA",
        "all angry",
        "all sad",
    ]
    blocks = [
        f"`{model}` without / with a baseline, in percent.",
        markdown_table(header, [corpus_row(name, clips) for name, clips in corpora.items()]),
        markdown_table(
            ["voiced time called neutral", "timeline", "turns"], list(conversation_rows(recognizer, data))
        ),
        markdown_table(
            ["--min-score", "precision", "coverage"], list(min_score_rows(pd.concat(corpora.values())))
        ),
    ]
    write_text(output / "baseline.md", text := "\n\n".join(blocks) + "\n")
    print(text, end="")


if __name__ == "__main__":
    run(measure_baseline)
