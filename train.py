"""The same as `guesswhat train`."""

import sys

from guesswhat_jax.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
