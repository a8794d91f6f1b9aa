"""Process-wide settings: the allocator, the caches, and JAX's devices."""

import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

from data_prep.parallel import available_cores
from maml_pointnet.runtime import cache

# Importing and tracing make millions of objects that last, which Python would sift again and again.
_YOUNG_OBJECTS = 200_000
_GLIBC = platform.libc_ver()[0] == "glibc"


def use_huge_pages() -> None:
    """Restarts this command with glibc's allocator on huge pages, unless the user has tuned it.

    XLA maps fresh scratch memory for every step on a CPU, and in small pages the faults take a
    seventh of the step. glibc reads the setting only when a process starts. A GPU has no such cost.
    """
    if _GLIBC and "GLIBC_TUNABLES" not in os.environ and not Path("/dev/nvidiactl").exists():
        environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def release_freed_memory() -> None:
    """Hands back what the compiler freed, about half a gigabyte, which glibc would keep."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def start_jax(tasks: int, coordinator: str | None = None, hosts: int = 1, index: int = 0) -> None:
    """Sets JAX up to work on `tasks` tasks at a time. JAX's own variables take precedence.

    With a `coordinator`, host 0's ADDRESS:PORT, this process is that `index` among so many `hosts`.
    """
    gc.set_threshold(_YOUNG_OBJECTS)
    # By default JAX takes most of a GPU's memory at once, which starves any other process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax  # not at the top, where `use_huge_pages` would import it twice

    cache.prune()
    if not jax.config.values["jax_compilation_cache_dir"]:
        cache.replace_damaged_programs()
        jax.config.update("jax_compilation_cache_dir", str(cache.folder()))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    divide_cores(-(-tasks // hosts))
    if coordinator:
        jax.config.update("jax_enable_preemption_service", False)  # the loop answers SIGTERM
        jax.distributed.initialize(
            coordinator,
            hosts,
            index,
            coordinator_bind_address=coordinator,
            cluster_detection_method="deactivate",
        )


def divide_cores(tasks: int) -> None:
    """Makes CPU devices, since a task on each core is faster than all cores on each task."""
    import jax

    chosen = jax.config.values["jax_num_cpu_devices"] >= 0
    if not chosen and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        devices = max(n for n in range(1, available_cores() + 1) if tasks % n == 0)
        jax.config.update("jax_num_cpu_devices", devices)
