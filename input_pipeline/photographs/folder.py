"""Finds the files of images in a folder of photographs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import InputError, some_of
from input_pipeline.image_names import SUFFIXES, ImageIndex, ImageName, by_path
from input_pipeline.records import Scene


def files_under(folder: Path) -> list[Path]:
    """Returns all its files in order, with those of the folders that it links to."""
    if not folder.is_dir():
        raise InputError(folder, "not a folder of photographs")
    inner = [path for path in folder.iterdir() if path.is_symlink() and path.is_dir()]
    return sorted({p for top in (folder, *inner) for p in top.rglob("*") if not p.is_dir()})


def with_photographs(scenes: Sequence[Scene], folder: Path) -> list[Scene]:
    """Returns the scenes, each with the path of its photograph under `folder`."""
    paths = photograph_files(folder, [scene.image for scene in scenes])
    return [dataclasses.replace(scene, photograph=str(paths[scene.image])) for scene in scenes]


def photograph_files(
    folder: Path, names: Sequence[ImageName], all_needed: bool = True
) -> dict[ImageName, Path]:
    """Returns the file of each image, and refuses a missing or ambiguous one if `all_needed`.

    It looks only among the files under `folder`, whatever path an annotation names.
    """
    paths = [path for path in files_under(folder) if path.suffix.lower() in SUFFIXES]
    index = ImageIndex(by_path(path.relative_to(folder).as_posix()) for path in paths)
    places, doubts = index.match(names)
    found = {
        name: paths[place]
        for name, place in places.items()
        if not _lies_beside(name, folder, paths[place])
    }
    if all_needed and (missing := dict.fromkeys(n for n in names if n not in found)):
        cause = f"{len(missing)} photographs are missing: {some_of(missing)}"
        raise InputError(folder, next(iter(doubts.values()), cause))
    return found


def _lies_beside(name: ImageName, folder: Path, found: Path) -> bool:
    """Given photos/train, valid/0.png is not photos/train/0.png while photos/valid has one."""
    if "/" not in name.path or (folder / name.path).exists():
        return False
    named = folder.absolute().parent / name.path
    return named.exists() and not named.samefile(found)
