import numpy as np
import pytest
import torch

from emotone.evaluation.concordance import agreement, ccc_difference, ccc_interval
from emotone.training.trainer import concordance_loss, focal_loss


def textbook_ccc(x, y):
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


def noisy(seed, clips=200):
    rng = np.random.default_rng(seed)
    rated = rng.normal(3, 1.5, clips)
    return rated, rng.uniform(-1, 2) * rated + rng.normal(rng.normal(), 1, clips)


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_the_textbooks_and_pass_over_missing_ratings(seed):
    rated, given = noisy(seed)
    expected = {
        "clips": 200,
        "ccc": textbook_ccc(rated, given),
        "correlation": np.corrcoef(rated, given)[0, 1],
        "mean_error": np.abs(rated - given).mean(),
    }
    assert agreement([*rated, np.nan], [*given, 99]) == pytest.approx(expected)
    assert agreement(rated, np.full(200, 2.0))["ccc"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_over_all_the_training_clips_the_loss_is_one_minus_ccc(seed):
    rated, given = noisy(seed)
    ours, theirs = (torch.tensor((each - rated.mean()) / rated.std())[:, None] for each in (given, rated))
    loss = concordance_loss(torch.cat([ours, ours[:1]]), torch.cat([theirs, theirs[:1] * np.nan]))
    assert loss[-1] == 0 and loss[:-1].mean().item() == pytest.approx(1 - textbook_ccc(rated, given))


def test_a_unanimous_vote_costs_what_its_label_does():
    logits, labels = torch.randn(6, 3, generator=torch.Generator().manual_seed(0)), torch.arange(6) % 3
    options = 2.0, torch.tensor([1.0, 2, 3]), 0.1
    torch.testing.assert_close(
        focal_loss(logits, torch.eye(3)[labels], *options), focal_loss(logits, labels, *options)
    )


def test_intervals_resample_speakers_and_pairing_narrows_them():
    rng = np.random.default_rng(0)
    rated, speakers = rng.normal(size=400), np.repeat(np.arange(10), 40)
    given = rated + rng.normal(size=10)[speakers]
    low, high = ccc_interval(rated, given, list(speakers))
    assert low < textbook_ccc(rated, given) < high
    assert high - low > 2 * np.ptp(ccc_interval(rated, given, list(range(400))))
    worse = ccc_difference(rated, given + rng.normal(0, 0.5, 400), given, list(speakers))
    assert worse["interval"][0] < worse["ccc"] < worse["interval"][1] < 0
    assert np.ptp(worse["interval"]) < high - low
