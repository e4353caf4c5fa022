import numpy as np
import pytest
from sklearn import metrics as reference

from emotone.evaluation.metrics import intervals, paired_difference, score


def guesses(seed, clips=200, classes=6, skill=1.5):
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, clips, p=rng.dirichlet(np.full(classes, 3)))
    logits = rng.normal(size=(clips, classes + 1)) + skill * np.eye(classes + 1)[truth]
    return truth, np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learns(seed):
    truth, probabilities = guesses(seed)
    said, present = probabilities.argmax(axis=1), np.unique(truth)
    macro = {"labels": present, "average": "macro", "zero_division": 0}
    expected = {
        "ua": reference.balanced_accuracy_score(truth, said),
        "wa": reference.accuracy_score(truth, said),
        "macro_f1": reference.f1_score(truth, said, **macro),
        "weighted_f1": reference.f1_score(truth, said, average="weighted"),
        "macro_precision": reference.precision_score(truth, said, **macro),
        "macro_recall": reference.recall_score(truth, said, **macro),
        "kappa": reference.cohen_kappa_score(truth, said),
        "top3": reference.top_k_accuracy_score(truth, probabilities, k=3, labels=range(7)),
    }
    scores = score(truth, probabilities)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy_in_each_bin():
    probabilities = [[0.9, 0.1]] * 4 + [[0.45, 0.55]] * 2
    assert score([0, 0, 1, 1, 1, 1], probabilities)["ece"] == pytest.approx((4 * 0.4 + 2 * 0.45) / 6)


def test_a_class_that_the_model_cannot_say_is_not_in_its_top_three():
    assert score([0, 2], [[0.6, 0.4, 0.0]] * 2)["top3"] == 0.5


@pytest.mark.parametrize(
    ("references", "probabilities"),
    [([], np.zeros((0, 2))), ([0, 1], [[1, 0]]), ([2], [[1, 0]]), ([-1], [[1, 0]]), ([0], [[np.nan, 1]])],
)
def test_impossible_input_gets_no_score(references, probabilities):
    with pytest.raises(ValueError):
        score(references, probabilities)


def test_the_interval_over_clips_is_the_binomial_one():
    truth, probabilities = guesses(0, clips=1000)
    accuracy = score(truth, probabilities)["wa"]
    margin = 1.96 * np.sqrt(accuracy * (1 - accuracy) / 1000)
    found = intervals(truth, probabilities, [str(clip) for clip in range(1000)])["wa"]
    assert found == pytest.approx([accuracy - margin, accuracy + margin], abs=0.005)


def test_more_clips_of_the_same_speakers_do_not_narrow_the_interval():
    truth, probabilities = guesses(1)
    speakers = [str(clip % 10) for clip in range(200)]
    tenfold = intervals(np.tile(truth, 10), np.tile(probabilities, (10, 1)), speakers * 10)
    assert tenfold["ua"] == pytest.approx(intervals(truth, probabilities, speakers)["ua"])


def test_a_paired_difference_sees_a_gain_that_separate_intervals_hide():
    truth, worse = guesses(2)
    better, mended = worse.copy(), np.flatnonzero(worse.argmax(axis=1) != truth)[:10]
    better[mended] = np.eye(7)[truth[mended]]
    clips = [str(clip) for clip in range(200)]
    gain, (low, high) = paired_difference(truth, better, worse, clips, "wa")
    assert 0 < low < gain == pytest.approx(0.05) and gain < high
    assert intervals(truth, better, clips)["wa"][0] < intervals(truth, worse, clips)["wa"][1]
