"""The limits on a config that docs/reference.md states."""

import time

import pytest

from emotone.corpora.sources import MAX_LABELS
from emotone.models import HybridConfig, SeteabConfig, TimNetConfig
from emotone.models.configuration_emotone import label_options


@pytest.mark.parametrize(
    ("config", "name", "limit"),
    [
        (SeteabConfig, "hidden_size", 1024),
        (SeteabConfig, "num_levels", 12),
        (SeteabConfig, "expansion", 16),
        (TimNetConfig, "hidden_size", 1024),
        (TimNetConfig, "num_levels", 12),
        (HybridConfig, "width", 2048),
        (HybridConfig, "attention_heads", 64),
    ],
)
def test_a_dimension_may_reach_its_limit_and_not_pass_it(config, name, limit):
    assert getattr(config(**{name: limit}), name) == limit
    with pytest.raises(ValueError, match=f"{name} is {limit + 1}.* and {limit}"):
        config(**{name: limit + 1})


def test_a_model_takes_as_many_labels_as_a_manifest_may_have():
    labels = [f"label {number}" for number in range(MAX_LABELS)]
    assert SeteabConfig(**label_options(labels)).emotions == labels
    with pytest.raises(ValueError, match="num_labels is 1002"):
        SeteabConfig(**label_options([*labels, "one more"]))


def test_a_huge_count_of_labels_is_refused_before_they_are_named():
    started = time.thread_time()
    with pytest.raises(ValueError, match="num_labels is 5000000"):
        SeteabConfig(num_labels=5_000_000)
    assert time.thread_time() - started < 0.5
