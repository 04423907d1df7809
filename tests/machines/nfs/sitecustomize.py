"""On PYTHONPATH, this makes a process remember missing files, as an NFS client does.

A path under NFS_FOLDER that was found missing stays so until its folder is opened.
"""

import errno
import os

_stat, _scandir, _missing = os.stat, os.scandir, set()


def stat(path, **options):
    if str(path) in _missing:
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path))
    try:
        return _stat(path, **options)
    except FileNotFoundError:
        if str(path).startswith(os.environ["NFS_FOLDER"]):
            _missing.add(str(path))
        raise


def scandir(path="."):
    _missing.difference_update([p for p in list(_missing) if p.rpartition("/")[0] == str(path)])
    return _scandir(path)


os.stat, os.scandir = stat, scandir
