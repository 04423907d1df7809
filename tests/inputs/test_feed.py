import os
import threading
from collections import Counter

import numpy as np
import pytest
from helpers import needs

from input_pipeline import prefetch
from input_pipeline.features import buffers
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


@pytest.fixture(params=["tf.data", "threads"])
def either_feed(request, monkeypatch):
    if request.param == "tf.data":
        needs("tensorflow")
    else:
        monkeypatch.setattr(prefetch.importlib.util, "find_spec", lambda name: None)


def test_batches_come_in_order_and_keep_their_memory_while_they_are_held(either_feed):
    def gather(number):
        large = buffers.empty((300, 300), np.dtype("f4"))
        large[:] = number
        return {"large": large, "flag": np.array([number % 2], bool)}

    places, kept = set(), {}
    for number, batch in enumerate(prefetch.prefetched(gather, 2000)):
        assert batch["flag"].dtype == bool and (batch["large"] == number).all()
        places.add(batch["large"].ctypes.data)
        if number % 500 == 0:
            kept[number] = batch["large"][5:, 7]
    assert number == 1999 and all((view == n).all() for n, view in kept.items())
    assert len(places) < 1000


def test_as_many_threads_gather_as_there_are_cores(either_feed, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    all_at_once = threading.Barrier(6, timeout=60)

    def gather(number):
        return {"place": np.array([all_at_once.wait() if number else -1])}

    places = [int(batch["place"][0]) for batch in prefetch.prefetched(gather, 7)]
    assert sorted(places) == list(range(-1, 6))
    assert prefetch.thread_count(batch_bytes=2**30) == 4


@pytest.mark.parametrize("count", [1, 2, 40, 41])
def test_pairs_fit_a_room_near_their_mean_and_every_example_comes_in_each_pass(count):
    examples, weight, shapes = objective(count, 1, buckets=1)
    labels = examples.lengths % 7 + np.arange(count) % 3
    paired = Objective(
        examples.in_pairs({"slots": examples.lengths, "labels": labels}), weight, shapes
    )
    feed, in_a_pass = Feed({"a": paired}, 2, [0], [[0], [1]]), count + count % 2
    batches = [batch for *_, batch in feed.steps(0, 2 * in_a_pass)]
    for batch in batches:
        assert (
            batch["length"].sum(1).max()
            <= batch["slots"].shape[2]
            < 2.3 * examples.lengths.mean() + 4
        )
        assert labels[batch["row"]].sum(1).max() <= batch["labels"].shape[2]
    passes = np.concatenate([batch["row"][0] for batch in batches]).reshape(4, in_a_pass)
    assert all(set(each) == set(range(count)) for each in passes)
    assert count < 3 or passes[0].tolist() != passes[1].tolist()
    apart = Feed({"a": paired}, 2, [0], [[0], [1]], joins_pairs=False).batch(0, 3)
    assert "slots" not in apart and (apart["row"] == batches[3]["row"]).all()
