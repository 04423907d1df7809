"""Times `prepare`, and samples its memory, at a tenth of the real sizes and at the whole of them.

python benchmarks/prepare.py SCRATCH_FOLDER

Needs Linux and 10 GB of disk. The games and features are synthetic, in the real layouts.
"""

import base64
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from input_pipeline.records import SPLITS
from input_pipeline.storage import files

GAMES, IMAGES, TSV_IMAGES = 160_000, 66_537, 16_000


def games(numbers: range, images: int) -> Iterator[str]:
    """Of the real games' mean size: 5 questions, and 9 objects with their outlines."""
    outline = json.dumps([np.linspace(1, 400, 48).round(2).tolist()])
    for number in numbers:
        image = number % images
        objects = ", ".join(
            f'{{"id": {image * 9 + n}, "category": "dog", "category_id": 18, '
            f'"bbox": [{n * 30 + image % 7}.5, 20.25, 90, 80], "segment": {outline}}}'
            for n in range(9)
        )
        record = {
            "id": number,
            "status": "success",
            "object_id": image * 9,
            "image": {"id": image, "width": 640, "height": 480},
            "qas": [
                {"question": f"is it thing {number} of {n}?", "answer": "No"} for n in range(5)
            ],
        }
        yield f'{json.dumps(record)[:-1]}, "objects": [{objects}]}}'


def tsv_rows(images: int) -> Iterator[str]:
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.uniform(0, 480, (36, 2, 2)), axis=1)
    arrays = [
        base64.b64encode(a.astype("<f4").tobytes()).decode()
        for a in (boxes, rng.random((36, 2048)))
    ]
    return (f"{image}\t640\t480\t36\t{arrays[0]}\t{arrays[1]}" for image in range(images))


def measure(*arguments: object) -> dict[str, float]:
    """Anonymous memory is what no file backs, and so what the system cannot take back."""
    start, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "guesswhat_jax", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return {"seconds": round(time.monotonic() - start), "anonymous_gb": round(peak * 1024 / 1e9, 2)}


def prepare_flags(folder: Path, count: int, images: int) -> list[object]:
    flags: list[object] = ["prepare", "--out", folder / "data"]
    ends = [0, count * 70 // 100, count * 85 // 100, count]
    for number, split in enumerate(SPLITS):
        files.write_lines(folder / f"{split}.gz", games(range(*ends[number : number + 2]), images))
        flags += [f"--{split}", folder / f"{split}.gz"]
    shutil.rmtree(folder / "data", ignore_errors=True)
    return flags


def main(folder: Path) -> None:
    for part in (10, 1):
        result = measure(*prepare_flags(folder, GAMES // part, IMAGES // part))
        print(json.dumps({"prepare_games": GAMES // part, **result}))
        images, tsv = TSV_IMAGES // part, folder / "features.tsv"
        files.write_lines(tsv, tsv_rows(images))
        result = measure(*prepare_flags(folder, images, images), "--features", tsv)
        print(json.dumps({"prepare_tsv_gb": round(tsv.stat().st_size / 1e9, 2), **result}))
        settings = [
            f"data={folder / 'data'}",
            "model.size=tiny",
            "train.steps=200",
            "train.validation_games=50",
        ]
        overrides = [f"--config.{setting}" for setting in settings]
        result = measure(
            "train", "--config", "oracle", *overrides, "--workdir", folder / f"run{part}"
        )
        stored = (folder / "data" / "features" / "detections" / "features").stat().st_size
        print(json.dumps({"train_on_features_gb": round(stored / 1e9, 2), **result}))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        main(Path(scratch))
