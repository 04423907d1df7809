"""The files that a command keeps in a user's folder. It replaces and removes only its own."""

import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from guesswhat_jax.errors import UsageError
from input_pipeline.errors import InputError
from input_pipeline.storage import files


class Outputs:
    """A file is ours while it has the content that the ledger lists for it."""

    def __init__(self, folder: Path, ledger: str, recognise: Callable[[], Collection[str]]) -> None:
        """Names are relative to `folder`. Without a ledger, `recognise` tells ours by content."""
        self.folder, self._ledger, self._recognise = folder, folder / ledger, recognise

    @property
    def stamp(self) -> str | None:
        """What the last writer said that the files were made from."""
        return self._entries()["stamp"]

    def are_from(self, stamp: str) -> bool:
        """Tells whether they were made from this, and are all still as they were written."""
        entries = self._entries()
        listed = entries["files"]
        return entries["stamp"] == stamp and self._ours(listed).keys() == listed.keys()

    def require_free(self, names: Iterable[str]) -> None:
        """Refuses to go on if any of these names is a file that is not ours."""
        ours = self._ours(self._entries()["files"])
        for name in names:
            if name not in ours and (self.folder / name).exists():
                raise UsageError(
                    f"{self.folder / name} is not as this program wrote it, and would be "
                    "overwritten: move it, or write somewhere else"
                )

    def replace(
        self, contents: Mapping[str, bytes], stamp: str | None = None, spare: Collection[str] = ()
    ) -> None:
        """Writes these files, and removes our others unless spared. The last vouches for all."""
        self.require_free(contents)
        old = self._ours(self._entries()["files"])
        new = {name: [hashlib.sha256(content).hexdigest()] for name, content in contents.items()}
        # Both are listed meanwhile, so that a writer that is killed leaves no file disowned.
        self._record({name: old.get(name, []) + new.get(name, []) for name in old | new}, None)
        kept = {name: old[name] for name in spare if name in old}
        for name in [*list(contents)[-1:], *old.keys() - new.keys() - kept.keys()]:
            (self.folder / name).unlink(missing_ok=True)
        for name, content in contents.items():
            with files.replacing(self.folder / name) as partial:
                partial.write_bytes(content)
        if kept | new:
            self._record(kept | new, stamp)
        else:
            self._ledger.unlink()

    def _entries(self) -> dict[str, Any]:
        with contextlib.suppress(InputError):
            entries = files.read_json(self._ledger)
            if isinstance(entries, dict) and entries.keys() == {"files", "stamp"}:
                return entries
        present = (name for name in self._recognise() if (self.folder / name).exists())
        return {"files": {n: [files.checksum(self.folder / n)] for n in present}, "stamp": None}

    def _ours(self, listed: Mapping[str, list[str]]) -> dict[str, list[str]]:
        inside = (
            name for name in listed if not name.startswith("/") and ".." not in name.split("/")
        )
        paths = {name: self.folder / name for name in inside}
        found = {n: files.checksum(p) for n, p in paths.items() if p.exists() and not p.is_dir()}
        return {name: [checksum] for name, checksum in found.items() if checksum in listed[name]}

    def _record(self, listed: Mapping[str, list[str]], stamp: str | None) -> None:
        files.write_json(self._ledger, {"files": listed, "stamp": stamp})


def json_with(path: Path, *keys: str) -> dict[str, Any] | None:
    """Returns the object in a file, if there is one and it has these keys."""
    try:
        document = files.read_json(path)
    except InputError:
        return None
    return document if isinstance(document, dict) and document.keys() >= set(keys) else None
