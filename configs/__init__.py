"""Configs that ship with the package. `--config NAME` finds NAME.py here."""

import pkgutil

# A user's config file can then import its neighbours, if their package is called `configs` too.
__path__ = pkgutil.extend_path(__path__, __name__)
