from collections import Counter

import numpy as np
import pytest

from input_pipeline.feed import Examples, Feed, Objective, plan_shapes


def objective(count, weight, buckets=3):
    rng = np.random.default_rng(count)
    lengths, regions = rng.integers(10, 60, count), rng.integers(2, 10, count)

    def gather(rows, width):
        assert regions[rows].max() <= width
        return {"row": rows, "length": lengths[rows], "empty": np.zeros((len(rows), width, 0))}

    examples = Examples(lengths, regions, gather)
    return Objective(examples, weight, plan_shapes(examples, buckets))


def rows(seeds, start=0, stop=40):
    feed = Feed({"a": objective(50, 1), "b": objective(31, 2)}, 4, [0], [[seed] for seed in seeds])
    return [
        (name, length, batch["row"].tolist()) for name, length, batch in feed.steps(start, stop)
    ]


def test_a_batch_depends_on_its_step_and_not_on_where_the_feed_starts_or_stops():
    assert rows([0], 13, 29) == rows([0])[13:29]


def test_a_member_gets_the_batches_of_its_seed_alone():
    together = rows([5, 6])
    assert [(name, length, both[1:]) for name, length, both in together] == rows([6])
    assert any(both[0] != both[1] for *_, both in together)


def test_every_example_comes_once_in_each_pass():
    feed = Feed({"a": objective(10, 1, buckets=1)}, 4, [0], [[0]])
    passes = np.concatenate([batch["row"][0] for *_, batch in feed.steps(0, 5)]).reshape(2, 10)
    assert np.sort(passes).tolist() == [list(range(10))] * 2
    assert passes[0].tolist() != passes[1].tolist()


def test_objectives_mix_by_weight_and_examples_evenly_in_shapes_that_fit():
    steps, visits = Counter(), Counter()
    feed = Feed({"a": objective(50, 3), "b": objective(31, 1)}, 8, [0], [[0]])
    for name, length, batch in feed.steps(0, 1500):
        assert batch["length"].max() <= length
        steps[name] += 1
        visits.update(batch["row"][0].tolist() if name == "a" else [])
    assert steps["a"] / 1500 == pytest.approx(0.75, abs=0.04)
    assert len(visits) == 50 and max(visits.values()) < 1.5 * min(visits.values())
