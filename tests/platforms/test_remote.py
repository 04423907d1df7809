"""gs:// paths, through the real client and a stand-in server. Nothing else can be reached."""

import shutil
import socket
import threading
import types

import fsspec
import google.auth
import pytest
from bucket_server import Bucket
from etils.epath import backend
from helpers import command_error, run_command
from orbax.checkpoint._src.path import gcs_utils

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs import folder_lock
from input_pipeline import locations
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.locations import location


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        pytest.fail("reached for the network")

    def connect(self, address, real=socket.socket.connect):
        return real(self, address) if address == ("127.0.0.1", port) else unreachable()

    stand_in = Bucket(tmp_path / "bucket")
    stand_in.root.mkdir()
    monkeypatch.chdir(stand_in.root)  # So that a path taken for a local one would show.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Or the client would ask a metadata server where it runs, and Google what kind the bucket is.
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    monkeypatch.setattr(google.auth, "default", unreachable)
    monkeypatch.setattr(backend._TfBackend, "tf", property(unreachable))
    # Orbax's arrays go through a client in C++, which is given the server's folder instead.
    monkeypatch.setattr(gcs_utils, "_get_bucket_info", lambda _: gcs_utils._BucketInfo())
    monkeypatch.setattr(
        gcs_utils,
        "get_kvstore_for_gcs",
        lambda path: {"driver": "file", "path": str(path).replace("gs:/", str(tmp_path))},
    )
    monkeypatch.setattr(folder_lock, "BEAT_SECONDS", 0.25)
    with stand_in.serving() as port:
        monkeypatch.setattr(socket.socket, "connect", connect)
        monkeypatch.setattr(socket, "getaddrinfo", unreachable)
        client = {"token": "anon", "endpoint_url": f"http://127.0.0.1:{port}"}
        monkeypatch.setitem(fsspec.config.conf, "gcs", client)
        backend.fsspec_backend._get_filesystem.cache_clear()
        assert fsspec.get_filesystem_class("gcs").__module__ == "gcsfs.core"
        yield stand_in


@pytest.mark.slow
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
    for _ in range(2):
        dataset = Dataset(location("gs://bucket/data"))
        assert dataset.games("test") == Dataset(study / "data").games("test")
        assert dataset.regions.stores["detections"].feature_size
    assert bucket.downloads.count("data/features/detections/features") == 1


@pytest.mark.parametrize("files", ["features/detections/features", "*/*/*-valid.tfrecord*"])
def test_a_damaged_remote_dataset_is_refused_and_not_kept(study, bucket, tmp_path, files):
    (path,) = shutil.copytree(study / "data", bucket.root / "data").glob(files)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="gs://bucket/data: upload it again"):
        Dataset(location("gs://bucket/data")).games("train")
    assert [path.suffix for path in tmp_path.glob("cache/*/datasets/*")] in ([], [".lock"])


def test_a_dataset_that_would_fill_the_disk_is_refused_before_it_is_copied(
    study, bucket, monkeypatch
):
    size = locations.size(shutil.copytree(study / "data", bucket.root / "data"))
    disk = types.SimpleNamespace(free=2**30 + size - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    with pytest.raises(InputError, match=r"has 1\.1 GB free\. Set XDG_CACHE_HOME"):
        Dataset(location("gs://bucket/data")).games("test")
    assert set(bucket.downloads) == {"data/manifest.json"}
    disk.free += 1
    assert Dataset(location("gs://bucket/data")).games("test")


def test_an_empty_file_is_uploaded_too(bucket, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "class_ids").touch()
    locations.copy(tmp_path / "store", location("gs://bucket/store"))
    assert (bucket.root / "store" / "class_ids").read_bytes() == b""


def test_what_another_host_writes_is_seen_at_once(bucket):
    folder = location("gs://bucket/run")
    (folder / "first").write_text("")
    assert [path.name for path in folder.iterdir()] == ["first"]
    (bucket.root / "run" / "second").write_text("")
    assert (folder / "second").exists() and len(list(folder.glob("*"))) == 2


@pytest.mark.parametrize("status", [401, 403])
def test_a_bucket_that_refuses_is_one_error(bucket, status):
    bucket.refusal = status
    assert "no access" in command_error("eval", "--workdir", "gs://bucket/run", "--out", "out")


def test_a_live_writer_keeps_its_folder_and_a_dead_one_does_not(bucket):
    folder = location("gs://bucket/run")
    with folder_lock.only_writer(folder):
        with pytest.raises(UsageError, match="another process"), folder_lock.only_writer(folder):
            pass
        left_behind = (folder / ".lock").read_text()
    (folder / ".lock").write_text(left_behind)
    with folder_lock.only_writer(folder):
        assert (folder / ".lock").read_text() != left_behind
    assert not [thread for thread in threading.enumerate() if "(keep)" in thread.name]
