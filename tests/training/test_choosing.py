"""The arithmetic of adaptation: fitting a head, choosing a candidate, and the verdict."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from emotone import Recognizer
from emotone.checkpoint import bundled_names, load_model, locate, network_kind, read_config
from emotone.evaluation.scored_clips import ScoredClips
from emotone.labels import is_burst_model
from emotone.training.choosing import HEADS, START, Candidate, Evidence
from emotone.training.linear_heads import LinearHead, clip_weights, fit_head
from emotone.training.ordinary_speech import moved, ordinary_embeddings
from emotone.training.verdict import before_and_after

LABELS = ["angry", "neutral", "sad"]
TRUTH = np.arange(120) % 3
TARGETS, SPEAKERS = np.eye(3)[TRUTH], np.arange(120) // 10
BLANK = LinearHead(np.zeros((3, 8)), np.zeros(3))


def embeddings(seed):
    return np.random.default_rng(seed).normal(size=(120, 8)) + 4 * np.eye(3, 8)[TRUTH]


def test_a_stronger_pull_moves_the_head_less_and_the_embeddings_scale_does_not_matter():
    heads = [fit_head(BLANK, embeddings(0), TARGETS, SPEAKERS, pull) for pull in (0.1, 1, 10)]
    assert np.all(np.diff([np.linalg.norm(head.weight) for head in heads]) < 0)
    assert np.mean(heads[0].logits(embeddings(1)).argmax(1) == TRUTH) > 0.9
    scaled = fit_head(BLANK, 50 * embeddings(0) + 7, TARGETS, SPEAKERS, 1)
    assert scaled.logits(50 * embeddings(1) + 7) == pytest.approx(heads[1].logits(embeddings(1)), abs=0.05)


def test_a_label_that_the_clips_lack_keeps_its_row_and_votes_are_learned_as_shares():
    votes = np.tile([0.75, 0.25, 0], (120, 1))
    head = fit_head(BLANK, embeddings(0), votes, SPEAKERS, 0.01)
    assert not head.weight[2].any() and head.bias[2] == 0
    assert softmax(head.logits(embeddings(0))[:, :2], 1) == pytest.approx(votes[:, :2], abs=0.02)


def test_a_talkative_speaker_and_a_common_label_do_not_rule():
    weights = clip_weights(np.eye(2)[[0] * 41 + [1]], np.array([0] * 40 + [1, 2]))
    assert weights[:41].sum() == pytest.approx(weights[41]) and weights[:40].sum() < 4 * weights[40]


def test_ordinary_speech_that_resembles_the_users_sad_clips_stays_neutral():
    rng = np.random.default_rng(2)
    ordinary = rng.normal(size=(200, 8)) + 3 * np.eye(8)[2] + 5 * np.eye(8)[7]
    free, held = (
        fit_head(BLANK, embeddings(0), TARGETS, SPEAKERS, 0.25, each) for each in (None, (ordinary[:100], 1))
    )
    assert np.mean(free.logits(ordinary[100:]).argmax(1) == 1) < 0.2
    assert np.mean(held.logits(ordinary[100:]).argmax(1) == 1) > 0.8
    assert np.mean(held.logits(embeddings(1)).argmax(1) == TRUTH) > 0.85


def test_ordinary_speech_follows_a_network_that_moves():
    change = np.eye(8) + 0.2 * np.random.default_rng(3).normal(size=(8, 8))
    old, ordinary = embeddings(0), embeddings(1)
    assert moved(ordinary, old, old) == pytest.approx(ordinary)
    error = moved(ordinary, old, old @ change + 1) - (ordinary @ change + 1)
    assert np.abs(error).mean() < 0.3 * np.abs(ordinary @ change + 1 - ordinary).mean()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (network_kind(config) == "hybrid"))
        for name in bundled_names()
        if not is_burst_model((config := read_config(locate(name)))["labels"])
    ],
)
def test_each_bundled_speech_model_has_ordinary_speech_that_it_calls_neutral(name):
    model, _ = load_model(name)
    ordinary, head = ordinary_embeddings(model), model.head.emotion
    assert ordinary is not None, "Run python -m research.embed_ordinary_speech"
    said = (ordinary @ head.weight.detach().numpy().T + head.bias.detach().numpy()).argmax(1)
    assert np.mean(said == Recognizer(name).labels.index("neutral")) > 0.6


def evidence(logits):
    return Evidence(logits, TRUTH, TARGETS, SPEAKERS, SPEAKERS % 3)


def test_the_more_cautious_of_two_equals_wins_and_a_clearly_better_one_beats_it():
    noise = np.random.default_rng(0).normal(size=(120, 3))
    equal = {START: noise + TARGETS, HEADS[0]: noise + TARGETS}
    assert evidence(equal).winner() == START
    assert evidence(equal | {HEADS[1]: noise + 3 * TARGETS}).winner() == HEADS[1]


def test_a_lower_loss_does_not_excuse_a_lower_accuracy():
    sure_but_thrice_wrong = 3 * TARGETS
    sure_but_thrice_wrong[:3] = np.roll(TARGETS[:3], 1, axis=1)
    assert evidence({START: 0.1 * TARGETS, HEADS[0]: sure_but_thrice_wrong}).winner() == START


def test_candidates_are_held_to_the_labels_that_the_report_scores_where_votes_tie():
    tied = 0.5 * (TARGETS + np.eye(3)[0])  # the alphabet would give every tie to angry
    right, always_angry = 0.1 * TARGETS, 4 * tied + np.eye(3)[0] / 10
    voted = evidence({START: right, HEADS[0]: always_angry})._replace(targets=tied)
    assert (voted.ua(START), voted.delivered()) == (1, START)


def test_a_winner_that_owes_its_lead_to_one_fold_is_not_delivered():
    folds, wrong = (SPEAKERS % 3)[:, None], np.roll(TARGETS, 1, axis=1)
    start = np.where((folds == 0) | (SPEAKERS[:, None] == 4), wrong, TARGETS)
    lucky = evidence({START: start, HEADS[0]: np.where(np.isin(SPEAKERS, (1, 4))[:, None], wrong, TARGETS)})
    assert (lucky.winner(), lucky.delivered()) == (HEADS[0], START)
    assert evidence({START: start, HEADS[0]: 2 * TARGETS}).delivered() == HEADS[0]


def test_the_luckiest_of_many_guessers_is_not_reported_as_a_gain():
    lucky, reported = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        guessers = evidence({Candidate(str(number)): rng.normal(size=(120, 3)) for number in range(40)})
        lucky.append(guessers.ua(guessers.winner()))
        reported.append(np.mean(guessers.nested_logits().argmax(1) == TRUTH))
    assert np.mean(reported) < np.mean(lucky) - 0.03 and np.mean(reported) == pytest.approx(1 / 3, abs=0.04)


def verdict(right_before, right_after, speakers=SPEAKERS):
    names = [str(number) for number in range(120)]
    clips = pd.DataFrame({"id": names, "file": names, "corpus": "own", "speaker": speakers.astype(str)})
    before, after = (
        pd.DataFrame(np.eye(3)[np.where(right, TRUTH, (TRUTH + 1) % 3)], columns=LABELS)
        for right in (right_before, right_after)
    )
    scored = ScoredClips.of(clips.assign(label=np.array(LABELS)[TRUTH]), after)
    return before_and_after(scored, before, "test", [])["verdict"]


def test_the_verdict_is_one_of_three():
    half, most = np.arange(120) % 2 == 0, np.arange(120) % 10 != 1
    assert verdict(half, most).startswith("Better: UA went from 50.0% to 90.0%, +40.0 points (95% interval +")
    assert verdict(most, half).startswith("Worse: UA went from 90.0% to 50.0%, -40.0 points")
    unclear = verdict(half, ~half)
    assert unclear.startswith("No clear gain") and "more test clips, from" in unclear
    assert "rule out a gain of 5 points" in verdict(half, half)


def test_two_speakers_who_each_gain_one_clip_are_no_clear_gain():
    half = np.arange(120) % 2 == 0
    assert verdict(half, half | (np.arange(120) % 60 == 1), np.arange(120) // 60).startswith("No clear gain")
