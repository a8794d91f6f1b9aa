"""Reads what a config names outside itself, so that the run's own copy means the same for ever."""

from pathlib import Path

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.splits import Split
from maml_pointnet.runs import model
from maml_pointnet.runs.files import read_json
from maml_pointnet.runtime import plugins


def resolved(config: ConfigDict) -> ConfigDict:
    """Imports any outside code, and fills in `config.classes`."""
    configs.check(config)
    plugins.import_named(config.method, config.backbone)
    settings = configs.flatten(config)
    if config.split.lower().endswith(".json"):
        path = Path(config.split).expanduser()
        settings |= configs.flatten({"split": path.name, "classes": _parts(path)})
    if config.init_from:
        settings["classes.earlier"] = tuple(model.start_of(config).seen_classes)
    return configs.from_flat(settings)


def _parts(path: Path) -> dict[str, list[str]]:
    parts = read_json(path)
    if not (
        isinstance(parts, dict)
        and parts.get("train")
        and parts.keys() <= {*Split._fields}
        and all(isinstance(names, list) for names in parts.values())
        and all(isinstance(name, str) for names in parts.values() for name in names)
    ):
        raise UserError(
            f'{path} must hold lists of class names, as in {{"train": ["nut", ...], '
            '"validation": [...], "test": [...]}.'
        )
    return {part: sorted({*parts.get(part, ())}) for part in Split._fields}
