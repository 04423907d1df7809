"""The same as `guesswhat eval`."""

import sys

from guesswhat_jax.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
