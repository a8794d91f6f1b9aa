"""The flags that the commands on a user's own scans share."""

import io
import sys
from pathlib import Path
from typing import Any

from absl import flags

from data_prep.coordinates import UP_AXES
from data_prep.flag_help import COLUMNS_HELP, UP_HELP
from maml_pointnet.config import SIZE_HELP, SIZES, SUPPORT_SCENES
from maml_pointnet.runtime import launch, plugins

FLAGS = flags.FLAGS

_SETTINGS: dict[str, tuple[Any, ...]] = {
    "model": (flags.DEFINE_string, "A run folder or model file. Default: the bundled model."),
    "up": (flags.DEFINE_enum, list(UP_AXES), UP_HELP),
    "support_up": (flags.DEFINE_enum, list(UP_AXES), "The examples' up axis. Default: --up."),
    "support_scene": (
        flags.DEFINE_enum,
        SUPPORT_SCENES,
        "Whether the examples are scenes. Default: with --scene auto, and otherwise no.",
    ),
    "columns": (flags.DEFINE_string, COLUMNS_HELP),
    "size": (flags.DEFINE_enum, SIZES, SIZE_HELP),
    "unknown": (
        flags.DEFINE_float,
        "Label strangers 'unknown', at the cost of this share of true members, such as 0.1.",
    ),
}


def define(*names: str, **helps: str) -> None:
    """Defines settings of `FewShotClassifier`, some with a help text of the command's own."""
    for name in (*names, *helps):
        definer, *choices, text = _SETTINGS[name]
        definer(name, None, *choices, helps.get(name, text))
    plugins.define_flags()
    if "model" in FLAGS:
        flags.DEFINE_alias("workdir", "model")


def define_support() -> None:
    flags.DEFINE_string("support", None, "The examples: a folder with a folder for each class.")


def path(name: str) -> Path | None:
    return Path(value).expanduser() if (value := FLAGS[name].value) else None


def start() -> dict[str, Any]:
    """Starts JAX, and gives the settings that the user gave."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    launch.start_jax(tasks=1)
    plugins.import_flagged()
    given = {name: FLAGS[name].value for name in _SETTINGS if name in FLAGS}
    if "scene" in FLAGS and FLAGS.scene:
        given["support_scene"] = given["support_scene"] or "auto"
    return {name: value for name, value in given.items() if value is not None}
