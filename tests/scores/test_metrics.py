import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from guesswhat_jax.metrics import intervals
from guesswhat_jax.metrics.baselines import guessing_baselines


@pytest.mark.parametrize(("right", "count"), [(0, 5), (14, 23), (23, 23), (9000, 10005)])
def test_accuracy_has_statsmodels_wilson_interval(right, count):
    result = intervals.accuracy(np.arange(count) < right)
    assert result["accuracy"] == pytest.approx(100 * right / count)
    assert result["interval"] == pytest.approx(
        100 * np.array(proportion_confint(right, count, method="wilson"))
    )


def test_a_paired_gain_has_statsmodels_interval_of_the_differences():
    ours, theirs = np.random.default_rng(0).random((2, 500)) < [[0.7], [0.6]]
    expected = DescrStatsW(100.0 * ours - 100.0 * theirs)
    result = intervals.paired_gain(ours, theirs)
    assert [result["gain"], *result["interval"]] == pytest.approx(
        [expected.mean, *expected.zconfint_mean()]
    )


def test_the_perplexity_interval_agrees_with_a_bootstrap_over_games():
    rng = np.random.default_rng(0)
    tokens = rng.integers(5, 60, 400)
    losses = tokens * rng.gamma(8, 0.15, 400)
    resampled = rng.integers(0, 400, (4000, 400))
    bootstrap = np.exp(losses[resampled].sum(1) / tokens[resampled].sum(1))
    result = intervals.perplexity(losses, tokens)
    assert result["perplexity"] == pytest.approx(np.exp(losses.sum() / tokens.sum()))
    assert result["interval"] == pytest.approx(np.quantile(bootstrap, [0.025, 0.975]), rel=0.004)


def test_baselines_average_over_games():
    baselines = guessing_baselines([["dog", "dog", "cat", "cup"], ["dog", "cat"]], [0, 1])
    assert baselines == {"chance": (25 + 50) / 2, "category_baseline": (50 + 100) / 2}
