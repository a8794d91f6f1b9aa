"""Messages and progress bars on standard error, from one host only."""

import sys
from typing import Any

from tqdm import tqdm

from maml_pointnet.training import devices


def say(message: str) -> None:
    if devices.is_writer():
        tqdm.write(message, sys.stderr)


def bar(title: str, total: int, unit: str, **options: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 10  # keeps a log file short
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        mininterval=interval,
        delay=0 if options.get("leave", True) else interval,
        disable=not devices.is_writer(),
        **options,
    )
