"""Sorts the feature files and folders that a user gives by layout, and opens them by role."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import h5py

from input_pipeline.errors import InputError
from input_pipeline.features.formats import adaptive, extracted, gdse
from input_pipeline.features.formats.checks import VISUAL_GENOME_CLASSES, faults_of
from input_pipeline.features.formats.npz import read_npz
from input_pipeline.features.formats.source import FeatureSource, ImageRegions
from input_pipeline.features.formats.tsv import read_tsv
from input_pipeline.features.formats.vlp_shards import is_vlp_file, read_vlp_shards
from input_pipeline.image_names import ImageIndex
from input_pipeline.records import Game
from input_pipeline.storage import files

PICKLED = (".npy", ".pkl", ".pickle", ".pt", ".pth", ".mdb", ".lmdb")
BINARY = (".npz", ".h5", ".hdf5")

_Reader = Callable[[], Iterator[ImageRegions]]


def open_features(
    features: Sequence[Path],
    candidate_features: Sequence[Path] = (),
    name: str | None = None,
    games: Sequence[Game] = (),
) -> dict[str, FeatureSource]:
    """Opens feature files and folders of any known layout, and returns their sources by role.

    Without a `name`, a source is named after its content. Some layouts take their boxes or image
    sizes from the `games`. Refuses two layouts for one role.
    """
    sources: dict[str, FeatureSource] = {}
    for paths, of_regions in ((features, "detections"), (candidate_features, "candidates")):
        by_layout = sort_by_layout(paths)
        maps = by_layout.pop("map", [])
        if maps and not by_layout.keys() & {"GDSE images", "GDSE crops"}:
            raise InputError(
                maps[0], "not a feature file, nor the map of a GDSE h5 file given with it"
            )
        for layout, its_paths in by_layout.items():
            if layout == "extracted":
                opened = extracted.open_extracted(its_paths, name)
            else:
                role = {"GDSE images": "image", "GDSE crops": "candidates"}.get(layout, of_regions)
                source = _source(*_reader(layout, its_paths, maps, games), name)
                partial = layout.startswith("GDSE")
                opened = {role: dataclasses.replace(source, only_successful_games=partial)}
            for role in opened.keys() & sources.keys():
                raise InputError(
                    its_paths[0], f"features of the {role} come in two layouts: give one"
                )
            sources |= opened
    return sources


def sort_by_layout(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Groups files, and the feature files inside folders, by the name of their layout.

    Refuses layouts that are pickles, since reading those can run any code.
    """
    by_layout: dict[str, list[Path]] = {}
    for path in dict.fromkeys(chain.from_iterable(map(_files_of, paths))):
        by_layout.setdefault(_layout(path), []).append(path)
    return by_layout


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir() or (path / extracted.DESCRIPTION).exists():
        return [path]
    inside = sorted(p for p in path.rglob("*") if p.is_file() and not p.name.startswith("."))
    found = [p for p in inside if p.suffix in BINARY or ".tsv" in p.suffixes]
    if not (found := found or [p for p in inside if p.suffix in PICKLED]):
        raise InputError(path, "this folder has no TSV, h5 or npz files")
    return found


def _layout(path: Path) -> str:
    if path.is_dir():
        return "extracted"
    if not path.exists():
        raise InputError(path, "no such file or folder")
    if path.suffix in PICKLED:
        raise InputError(
            path,
            "ViLBERT's and MMF's layouts are pickles, which can run any code when they are read. "
            "If you trust them, save each image as ID.npz with img_w, img_h, boxes and features",
        )
    if path.suffix not in (".h5", ".hdf5"):
        return {".npz": "npz", ".json": "map"}.get(path.suffix, "TSV")
    if is_vlp_file(path):
        return "VLP shards"
    marks = {"pos_boxes": "adaptive hdf5"} | dict.fromkeys(gdse.CROPS, "GDSE crops")
    marks |= {f"{split}_img_features": "GDSE images" for split in gdse.SPLITS}
    with faults_of(path), h5py.File(path) as file:
        for mark, layout in marks.items():
            if mark in file:
                return layout
    raise InputError(
        path, f"not one of VLP's shards or its boxes, and has none of {', '.join(marks)}"
    )


def _reader(
    layout: str, paths: list[Path], maps: list[Path], games: Sequence[Game]
) -> tuple[_Reader, list[Path]]:
    """Returns a reader of these files, and every file that the reader depends on."""
    if layout == "VLP shards":
        known = ImageIndex(dict.fromkeys(game.scene.image for game in games))
        return functools.partial(read_vlp_shards, paths, known), paths
    if layout == "adaptive hdf5":
        return functools.partial(adaptive.read_adaptive, paths), [
            *paths,
            *map(adaptive.index_path, paths),
        ]
    if layout == "GDSE images":
        if paths[1:]:
            raise InputError(paths[1], f"{paths[0]} holds {layout} too: give one")
        rows = gdse.image_map(paths[0], maps)
        return functools.partial(gdse.read_images, paths[0], rows), [*paths, rows]
    if layout == "GDSE crops":
        mapped = gdse.crop_maps(paths, maps)
        return functools.partial(gdse.read_crops, mapped, games), [*paths, *mapped.values()]
    return functools.partial(read_npz if layout == "npz" else read_tsv, paths), paths


def _source(read: _Reader, paths: list[Path], name: str | None) -> FeatureSource:
    if (first := next(read(), None)) is None:
        raise InputError(paths[0], "it has features of no image, or of none of these games")
    checksums = {str(path): files.checksum(path) for path in paths}
    content = files.digest(sorted(checksums.values()))
    classes = VISUAL_GENOME_CLASSES if first.class_scores.size else 0
    listed = checksums if len(paths) <= 100 else {f"{len(paths)} files": content}
    return FeatureSource(name or f"files-{content[:16]}", classes, read, listed)
