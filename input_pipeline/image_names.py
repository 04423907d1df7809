"""Decides, for features, photographs and splits alike, whether two names mean the same image.

An id means something only within its own export, and a file name only within its folder. So two
names are one image if their ids or their paths agree, and neither path nor shape contradicts that.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Size = tuple[float, float]

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")

_COCO = re.compile(r"(?:.*/)?COCO_[a-z]+\d{4}_(\d{1,12})|(?:.*\D20\d\d/|images/)?(\d{12})")
_ASPECT_TOLERANCE = 0.05
# How well two names agree. Paths that agree in part score between the last two.
_BY_PADDED_ID, _BY_ID_OR_STEM, _BY_BOTH, _CERTAINLY = 1, 2, 3, 1000


class ImageName(NamedTuple):
    """What a file says of the image that it means. What it does not say is empty."""

    id: str = ""
    path: str = ""
    size: Size | None = None
    collection: str = ""  # In which the id is unique, such as "COCO". There is then no path.
    bare: bool = False  # Whether `id` is a lone word, which may just as well be a file's stem.

    @property
    def unsized(self) -> "ImageName":
        """The name without its size, and without its id if it has a path.

        It is equal for rows of a feature file that claim to be of one image.
        """
        return self._replace(id="" if self.path else self.id, size=None)

    def __str__(self) -> str:
        return self.path or f"{self.collection} {self.id}".strip()


def by_path(path: str, image_id: str = "", size: Size | None = None) -> ImageName:
    """Returns the name of the image at a path.

    A COCO file name gives its own id in place of `image_id`, since an export may have replaced
    COCO's ids with its own.
    """
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    path = "/".join(part for part in parts if part not in ("", ".", ".."))
    if coco := _COCO.fullmatch(_without_suffix(path)):
        return ImageName(str(int(coco[1] or coco[2])), "", size, "COCO")
    return ImageName(image_id, path, size)


def by_label(label: str, size: Size | None = None) -> ImageName:
    """Returns the name for what a feature file calls an image: an id, stem, file name or path."""
    name = by_path(label, size=size)
    if name.path and name.path == _stem(name.path):
        return ImageName(name.path, size=size, bare=True)
    return name


def zero_shot_id(image_id: str) -> str:
    """Returns the id with a prefix that marks it as one of CompGuessWhat?!'s zero-shot images.

    CompGuessWhat?! numbers its Open Images from 0, and those are not COCO's numbers.
    """
    return f"zero-shot:{image_id}"


def same_shape(a: Size, b: Size) -> bool:
    """Returns whether two sizes have nearly one aspect ratio, as an image may have been scaled."""
    return abs(math.log(a[0] * b[1] / (a[1] * b[0]))) < _ASPECT_TOLERANCE


def size_in_words(size: Size) -> str:
    """Returns a size as text for a message, such as "640 x 480"."""
    return "{:g} x {:g}".format(*size)


class ImageIndex:
    """A list of image names that can be searched for those that mean a given image.

    Unless `trust_numbers` is set, a number alone never stands for a path.
    """

    def __init__(self, names: Iterable[ImageName] = (), trust_numbers: bool = True) -> None:
        self.names: list[ImageName] = []
        self._trust_numbers = trust_numbers
        self._places: dict[tuple[str, str], list[int]] = {}
        for name in names:
            self.add(name)

    def add(self, name: ImageName) -> None:
        """Appends a name, even if the index already has its image."""
        for key in _filed_under(name):
            self._places.setdefault(key, []).append(len(self.names))
        self.names.append(name)

    def __contains__(self, name: ImageName) -> bool:
        return bool(self.fitting(name))

    def fitting(self, name: ImageName) -> dict[int, int]:
        """Returns the places of the names that may be this image, each with how well it agrees."""
        scores = {p: _agreement(name, self.names[p], self._trust_numbers) for p in self._near(name)}
        return {place: score for place, score in scores.items() if score}

    def match(
        self, wanted: Sequence[ImageName]
    ) -> tuple[dict[ImageName, int], dict[ImageName, str]]:
        """Returns the place of each wanted name that has one, and why ambiguous ones have none."""
        places, doubts = {}, {}
        claims: dict[int, list[tuple[int, ImageName]]] = {}
        for name in dict.fromkeys(wanted):
            scores = self.fitting(name)
            top = max(scores.values(), default=0)
            best = [place for place, score in scores.items() if score == top]
            if len(best) == 1 or top == _CERTAINLY:
                claims.setdefault(best[0], []).append((top, name))
            elif best:
                doubts[name] = f"{name} could be {self.names[best[0]]} or {self.names[best[1]]}"
        for place, rivals in claims.items():
            for score, name in rivals:
                others = (o for its, o in rivals if its >= score and not is_same(name, o))
                if score < _CERTAINLY and (other := next(others, None)):
                    doubts[name] = f"{self.names[place]} could be {name} or {other}"
                else:
                    places[name] = place
        return places, doubts

    def misfit(self, name: ImageName) -> str | None:
        """Returns an explanation if only its size keeps `name` from being found, or else None."""
        for place in self.fitting(name._replace(size=None)).keys() - self.fitting(name).keys():
            if name.size and (size := self.names[place].size):
                ours, theirs = map(size_in_words, (name.size, size))
                return (
                    f"{name} is {ours}, and the image filed under {self.names[place]} is {theirs}"
                )
        return None

    def _near(self, name: ImageName) -> list[int]:
        return sorted({place for key in _sought_under(name) for place in self._places.get(key, ())})


def distinct(names: Iterable[ImageName]) -> list[ImageName]:
    """Returns the first name of each image, in the order given."""
    index = ImageIndex()
    for name in dict.fromkeys(names):
        if name not in index:
            index.add(name)
    return index.names


def is_same(a: ImageName, b: ImageName) -> bool:
    """Returns whether two names may mean the same image."""
    return a == b or _agreement(a, b, trust_numbers=True) > 0


def _agreement(a: ImageName, b: ImageName, trust_numbers: bool) -> int:
    if a.size and b.size and not same_shape(a.size, b.size):
        return 0
    if a.collection and b.collection:
        return _CERTAINLY * ((a.collection, a.id) == (b.collection, b.id))
    if a.path and b.path:
        return _agreement_of_paths(a, b)
    named, other = (a, b) if a.path else (b, a)
    if not named.path:
        return _agreement_of_ids(a.id, b.id)
    stem = _stem(named.path)
    if not named.id or named.bare:  # A file on a disk, which may be named after its id.
        return _agreement_of_ids(stem, other.id)
    if other.collection:  # COCO 2017's files may lie in a folder of any name.
        return _BY_BOTH * (other.collection == "COCO" and stem == other.id.zfill(12))
    by_id = _agreement_of_ids(named.id, other.id)
    by_stem = _BY_ID_OR_STEM * (other.bare and stem == other.id)
    if other.id.isdecimal():
        rescaled = named.size and other.size and math.dist(named.size, other.size) > 2
        if rescaled or not (trust_numbers or (by_id and by_stem)):
            return 0
    return _BY_BOTH if by_id and by_stem else max(by_id, by_stem)


def _agreement_of_ids(a: str, b: str) -> int:
    return _BY_ID_OR_STEM if a == b else _BY_PADDED_ID * (_unpadded(a) == _unpadded(b))


def _agreement_of_paths(a: ImageName, b: ImageName) -> int:
    """One path may start deeper than the other, and the photograph may have been converted."""
    if a.path == b.path:
        return _CERTAINLY
    if a.id and b.id and a.id != b.id:
        return 0
    ends = (_without_suffix(name.path).split("/")[::-1] for name in (a, b))
    pairs = list(zip(*ends, strict=False))
    if any(ours != theirs for ours, theirs in pairs):
        return 0
    same_suffix = a.path.rpartition("/")[2] == b.path.rpartition("/")[2]
    return _BY_BOTH + 2 * len(pairs) + same_suffix


def _filed_under(name: ImageName) -> list[tuple[str, str]]:
    """With `_sought_under`, this keeps a search away from other folders' files of one name."""
    if not name.path:
        return [("id alone", _unpadded(name.id))]
    endings = _endings(name.path)
    numbers = {_unpadded(each) for each in (name.id, endings[-1]) if each}
    keys = [("path", endings[0]), *(("ending", each) for each in endings)]
    return keys + [("id or stem", number) for number in numbers]


def _sought_under(name: ImageName) -> list[tuple[str, str]]:
    if not name.path:
        return [(kind, _unpadded(name.id)) for kind in ("id alone", "id or stem")]
    endings = _endings(name.path)
    keys = [("ending", endings[0]), *(("path", each) for each in endings)]
    return keys + [("id alone", _unpadded(each)) for each in (name.id, endings[-1]) if each]


def _endings(path: str) -> list[str]:
    """From the whole path down to its stem."""
    parts = _without_suffix(path).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _unpadded(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _stem(path: str) -> str:
    return _without_suffix(path).rpartition("/")[2]


def _without_suffix(path: str) -> str:
    return path.rpartition(".")[0] if path.lower().endswith(SUFFIXES) else path
