"""The folder of traced and compiled programs. It stays within a size, and mends itself."""

import atexit
import contextlib
import gzip
import os
import re
import time
import warnings
import zlib
from pathlib import Path
from typing import Any

from data_prep import atomic
from data_prep.errors import UserError

MAX_BYTES = 512 << 20

_JAX_FAULT = re.compile(r"Error \w+ persistent compilation cache entry for '(.*?)'")


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "maml_pointnet")


def read(path: Path) -> bytes | None:
    """Gives what `write` stored there, or None if it is missing or damaged."""
    with contextlib.suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(path.read_bytes())
    return None


def write(path: Path, content: bytes) -> None:
    """Stores `content` with gzip's checksum, if there is room."""
    with contextlib.suppress(UserError), atomic.replacing(path) as stream:
        stream.write(gzip.compress(content, 1))


def prune() -> None:
    """Deletes the entries that were used longest ago, until the rest fit in MAX_BYTES."""
    entries = []
    for path in (*folder().glob("*trace-*"), *folder().glob("*-cache")):
        with contextlib.suppress(OSError):  # another process may be pruning too
            stat = path.stat()
            entries.append((max(stat.st_atime, stat.st_mtime), stat.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > MAX_BYTES:
            _delete(path)


def replace_damaged_programs() -> None:
    """Deletes a compiled program when JAX warns of it, so that JAX then stores it afresh.

    Left alone, JAX would warn and compile again on every launch, as it never overwrites an entry.
    """
    show = warnings.showwarning

    def mend(message: Warning | str, *details: Any, **more: Any) -> None:
        if fault := _JAX_FAULT.match(str(message)):
            for path in folder().glob(f"{fault[1]}-*-cache"):
                _delete(path)
        else:
            show(message, *details, **more)

    warnings.filterwarnings("always", _JAX_FAULT.pattern)
    warnings.showwarning = mend
    atexit.register(_add_checksums, since=time.time() - 1)


def _add_checksums(since: float) -> None:
    """Compresses new programs again with zstd's checksum, without which damage could be run."""
    try:
        from compression import zstd
    except ModuleNotFoundError:  # Python 3.12, where JAX uses zlib, which always has one
        return
    checked: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
    for path in folder().glob("*-cache"):
        with contextlib.suppress(OSError, UserError, zstd.ZstdError):
            if path.stat().st_mtime >= since:
                program = zstd.decompress(path.read_bytes())
                with atomic.replacing(path) as stream:
                    stream.write(zstd.compress(program, options=checked))


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
