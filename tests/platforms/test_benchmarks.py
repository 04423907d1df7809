"""The PyTorch peer is also a reference for whole training steps and whole games."""

import pytest
from helpers import needs

from benchmarks.speed.comparison import check_same_function
from benchmarks.speed.entries import ENTRIES
from benchmarks.speed.worker import Worker


@pytest.fixture(scope="module")
def contenders():
    needs("torch")
    with Worker("speed.ours") as ours, Worker("peer.contenders") as peer:
        yield ours, peer


@pytest.mark.slow
@pytest.mark.parametrize("name", ENTRIES)
def test_the_peer_computes_what_we_do(contenders, name):
    check_same_function(name, *contenders)
    count, flops = contenders[0].ask("size")
    assert flops > count > 0
