"""Reads the tensors in a `torch.save` file, without PyTorch and without running code from it.

Such a file is a pickle, which names the functions that rebuild it. Only the few that make a dict
of tensors are recognised, and each is replaced by one of ours.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from guesswhat_jax.errors import UsageError

_DTYPES: dict[str, Any] = {"Float": "<f4", "Half": "<f2", "BFloat16": jnp.bfloat16, "Double": "<f8",
           "Long": "<i8", "Int": "<i4", "Byte": "u1", "Bool": "?"}  # fmt: skip


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *fields: _Tensor(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name.removesuffix("Storage") in _DTYPES:
            return name.removesuffix("Storage")
        raise pickle.UnpicklingError(f"it would run {module}.{name}")

    def persistent_load(self, pid: Any) -> str:
        _, kind, key, *_ = pid
        self.dtypes[key] = np.dtype(_DTYPES[kind])
        return key


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    """Returns the tensors of a state dict by name, from the zip format or the one before it.

    It refuses a file that is damaged, or that holds anything but a dict of tensors.
    """
    try:
        tensors, storages = _read_zip(path) if zipfile.is_zipfile(path) else _read_stream(path)
        return {name: _array(tensor, storages[tensor.storage]) for name, tensor in tensors.items()}
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise UsageError(f"{path} is not a plain PyTorch state dict: {error}") from None


def _read_zip(path: Path) -> tuple[dict[str, _Tensor], dict[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as file:
            unpickler = _Unpickler(file)
            tensors = unpickler.load()
        return tensors, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            for key, dtype in unpickler.dtypes.items()
        }


def _read_stream(path: Path) -> tuple[dict[str, _Tensor], dict[str, np.ndarray]]:
    """Before PyTorch 1.6: three header pickles, the dict, its storages' order, then their bytes."""
    with path.open("rb") as file:
        for _ in range(3):
            _Unpickler(file).load()
        unpickler = _Unpickler(file)
        tensors, storages = unpickler.load(), {}
        for key in _Unpickler(file).load():
            dtype, count = unpickler.dtypes[key], int.from_bytes(file.read(8), "little")
            storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
        return tensors, storages


def _array(tensor: _Tensor, storage: np.ndarray) -> np.ndarray:
    """The constructor checks that the view stays inside its storage."""
    strides = [stride * storage.itemsize for stride in tensor.strides]
    return np.ndarray(
        tensor.shape, storage.dtype, storage.view("u1"), tensor.offset * storage.itemsize, strides
    )
