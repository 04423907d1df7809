"""gs:// paths, on a stand-in bucket. Anything that reached for the real service would fail."""

import shutil
import socket
import threading

import google.auth
import pytest
from etils.epath import backend, gpath
from helpers import TINY_EXPERIMENT, command_error, run_command
from orbax.checkpoint._src.path import gcs_utils

from guesswhat_jax.api import folder_lock
from guesswhat_jax.errors import UsageError
from input_pipeline import locations
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.locations import location


class Bucket:
    """A local folder behind etils' interface. Like an object store, it cannot rename or append."""

    def __init__(self, root):
        self.root, self.opened = root, []

    def local(self, path):
        return str(path).replace("gs://bucket", str(self.root))

    def open(self, path, mode):
        assert "a" not in mode
        self.opened.append(path)
        return backend.os_backend.open(self.local(path), mode)

    def glob(self, pattern):
        found = backend.os_backend.glob(self.local(pattern))
        return [path.replace(str(self.root), "gs://bucket") for path in found]

    def __getattr__(self, name):
        assert name not in ("rename", "replace")
        call = getattr(backend.os_backend, name)
        return lambda path, *rest, **options: call(self.local(path), *rest, **options)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        pytest.fail("reached for the network")

    stand_in = Bucket(tmp_path / "bucket")
    stand_in.root.mkdir()
    monkeypatch.chdir(stand_in.root)  # So that a path taken for a local one would show.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", unreachable)
    monkeypatch.setattr(socket, "getaddrinfo", unreachable)
    monkeypatch.setattr(google.auth, "default", unreachable)
    chosen = property(lambda path: stand_in if path._uri_scheme else backend.os_backend)
    monkeypatch.setattr(gpath._GPath, "_backend", chosen)
    monkeypatch.setattr(gcs_utils, "_get_bucket_info", lambda _: gcs_utils._BucketInfo())
    monkeypatch.setattr(
        gcs_utils,
        "get_kvstore_for_gcs",
        lambda path: {"driver": "file", "path": stand_in.local(path)},
    )
    monkeypatch.setattr(folder_lock, "BEAT_SECONDS", 0.25)
    return stand_in


def test_an_experiment_in_a_bucket_resumes_and_equals_a_local_one(study, bucket):
    command = ["experiment", "--config", "quickstart", *TINY_EXPERIMENT]
    command += ["--config.control=false", "--workdir", "gs://bucket/study"]
    run_command(*command, "--config.stages=oracle")
    shutil.rmtree(bucket.root / "study/oracle/checkpoints/latest/8")
    run_command(*command, "--config.stages=oracle,questioner,spiel,vqa")
    for name in (
        "oracle/metrics.jsonl",
        "spiel/metrics.jsonl",
        "spiel/rounds/0002.npz",
        "evaluations/spiel/new_games/predictions.jsonl",
        "evaluations/vqa/test/predictions.jsonl",
    ):
        assert (bucket.root / "study" / name).read_bytes() == (study / name).read_bytes()
    assert list(bucket.root.glob("study/spiel/tensorboard/events*"))
    assert [path.name for path in bucket.root.iterdir()] == ["study"]
    (bucket.root / "study").rename(bucket.root / "moved")
    run_command("eval", "--workdir", "gs://bucket/moved/oracle", "--out", "gs://bucket/scores")
    scores = bucket.root / "scores/metrics.json", study / "evaluations/oracle/test/metrics.json"
    assert scores[0].read_bytes() == scores[1].read_bytes()
    assert "is not a run" in command_error("eval", "--workdir", "gs://bucket/no", "--out", "out")


def test_a_remote_dataset_is_copied_once(study, bucket):
    locations.copy(study / "data", location("gs://bucket/data"))
    bucket.opened.clear()
    for _ in range(2):
        dataset = Dataset(location("gs://bucket/data"))
        assert dataset.games("test") == Dataset(study / "data").games("test")
        assert dataset.regions.stores["detections"].feature_size
    assert bucket.opened.count("gs://bucket/data/features/detections/features") == 1


@pytest.mark.parametrize("files", ["features/detections/features", "*/*/*-valid.tfrecord*"])
def test_a_damaged_remote_dataset_is_refused_and_not_kept(study, bucket, tmp_path, files):
    (path,) = shutil.copytree(study / "data", bucket.root / "data").glob(files)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="gs://bucket/data: upload it again"):
        Dataset(location("gs://bucket/data")).games("train")
    assert [path.suffix for path in tmp_path.glob("cache/*/datasets/*")] in ([], [".lock"])


def test_a_live_writer_keeps_its_folder_and_a_dead_one_does_not(bucket):
    folder = location("gs://bucket/run")
    with folder_lock.only_writer(folder):
        with pytest.raises(UsageError, match="another process"), folder_lock.only_writer(folder):
            pass
        left_behind = (folder / ".lock").read_text()
    (folder / ".lock").write_text(left_behind)
    threads = threading.active_count()
    with folder_lock.only_writer(folder):
        assert (folder / ".lock").read_text() != left_behind
    assert threading.active_count() <= threads
