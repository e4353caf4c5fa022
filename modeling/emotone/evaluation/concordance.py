"""How well numeric ratings agree with the raters': Lin's concordance correlation coefficient (CCC).

As in `metrics`, each score is a function of sums over clips, so resampling speakers is a matrix product.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from emotone.evaluation.metrics import Array, central_95, draws, ratio
from emotone.text import markdown_table

CCC_KEY = (
    "CCC is the concordance with the raters' mean: 1 for the same numbers, 0 for no relation. "
    "Unlike the correlation, it falls when the scales differ."
)


def _sums(rated: ArrayLike, given: ArrayLike, groups: Sequence[str] | None = None) -> Array:
    """`(groups, 7)`, over the clips that have a rating."""
    truth, ours = np.asarray(rated, np.float64), np.asarray(given, np.float64)
    known = np.isfinite(truth)
    if not known.any():
        raise ValueError("no clip has a rating")
    x, y = (each[known] - truth[known].mean() for each in (truth, ours))
    group = np.unique(np.zeros(len(x)) if groups is None else np.asarray(groups)[known], return_inverse=True)[
        1
    ]
    terms = (np.ones(len(x)), x, y, x * x, y * y, x * y, np.abs(x - y))
    return np.stack([np.bincount(group, term) for term in terms], axis=1)


def _scores(sums: Array) -> dict[str, Array]:
    x, y, xx, yy, xy, error = (sums[:, 1:] / sums[:, :1]).T
    covariance, ours, theirs = xy - x * y, np.maximum(yy - y * y, 0), np.maximum(xx - x * x, 0)
    return {
        "ccc": ratio(2 * covariance, ours + theirs + (x - y) ** 2),
        "correlation": ratio(covariance, np.sqrt(ours * theirs)).clip(-1, 1),
        "mean_error": error,
    }


def _resampled_ccc(rated: ArrayLike, given: ArrayLike, groups: Sequence[str]) -> Array:
    sums = _sums(rated, given, groups)
    return _scores(np.concatenate([each @ sums for each in draws(len(sums))]))["ccc"]


def agreement(rated: ArrayLike, given: ArrayLike) -> dict[str, Any]:
    """`ccc`, Pearson's `correlation` and the absolute `mean_error`, over the `clips` that are not NaN."""
    sums = _sums(rated, given)
    return {"clips": int(sums[0, 0]), **{name: float(values[0]) for name, values in _scores(sums).items()}}


def ccc_interval(rated: ArrayLike, given: ArrayLike, groups: Sequence[str]) -> list[float]:
    """95%, drawing whole groups (speakers)."""
    return central_95(_resampled_ccc(rated, given, groups))


def ccc_difference(
    rated: ArrayLike, first: ArrayLike, second: ArrayLike, groups: Sequence[str]
) -> dict[str, Any]:
    """`first` minus `second` on the same clips, and its interval over the same draws of groups."""
    ours, theirs = (_resampled_ccc(rated, each, groups) for each in (first, second))
    gain = agreement(rated, first)["ccc"] - agreement(rated, second)["ccc"]
    return {"ccc": gain, "interval": central_95(ours - theirs)}


def shown_ccc(scores: Mapping[str, Any], sign: str = "") -> str:
    return "{:{sign}.3f} ({:{sign}.3f} to {:{sign}.3f})".format(scores["ccc"], *scores["interval"], sign=sign)


def ratings_table(ratings: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [
        [name, str(each["clips"]), shown_ccc(each), f"{each['correlation']:.3f}", f"{each['mean_error']:.3g}"]
        for name, each in ratings.items()
    ]
    header = ["rating", "clips", "CCC (95% interval)", "correlation", "mean error"]
    return f"{markdown_table(header, rows)}\n\n{CCC_KEY}"
