import os
import shutil
import tempfile

# Before JAX starts. Four devices put the sharded path under every test, and tiny models spend
# their time compiling, not computing.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
# Workers and child processes inherit this, and so share what any of them has compiled.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", f"{tempfile.gettempdir()}/compiled-{os.getpid()}"
)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"

import pytest
from chromium import Chromium
from helpers import TINY_EXPERIMENT, run_command


def pytest_unconfigure():
    shutil.rmtree(f"{tempfile.gettempdir()}/compiled-{os.getpid()}", ignore_errors=True)


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """The folder of a finished, shrunken quickstart experiment, with a control stage."""
    folder = tmp_path_factory.mktemp("study")
    run_command("experiment", "--config", "quickstart", "--workdir", folder, *TINY_EXPERIMENT)
    return folder


@pytest.fixture(scope="session")
def browser():
    with Chromium() as chromium:
        yield chromium
