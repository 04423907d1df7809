"""The PyTorch peer is also a reference for whole training steps and whole games."""

import importlib.util

import pytest

from benchmarks.comparison import check_same_function
from benchmarks.entries import ENTRIES
from benchmarks.worker import Worker


@pytest.fixture(scope="module")
def contenders():
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs the torch extra")
    with Worker("ours") as ours, Worker("peer.contenders") as peer:
        yield ours, peer


@pytest.mark.parametrize("name", ENTRIES)
def test_the_peer_computes_what_we_do(contenders, name):
    check_same_function(name, *contenders)
    count, flops = contenders[0].ask("size")
    assert flops > count > 0
