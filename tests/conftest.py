import os

# Before JAX starts. Four devices put the sharded path under every test, and tiny models spend
# their time compiling, not computing.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"

import pytest
from helpers import TINY_EXPERIMENT, run_command


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """The folder of a finished, shrunken quickstart experiment, with a control stage."""
    folder = tmp_path_factory.mktemp("study")
    run_command("experiment", "--config", "quickstart", "--workdir", folder, *TINY_EXPERIMENT)
    return folder
