"""Reads what a config names outside itself, so that the run's own copy means the same for ever."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.splits import Split
from maml_pointnet.models.backbone import Params
from maml_pointnet.runs import model
from maml_pointnet.runs.files import read_json
from maml_pointnet.runtime import plugins

_MEANING = ("method", "backbone", "min_max", "local.radii")  # what gives parameters their meaning
_SHAPING = (
    "model.stem",
    "model.trunk",
    "model.head",
    "model.tnets",
    "local.hidden",
    "local.features",
    "local.spreads",
    "whitening.rank",
)


def resolved(config: ConfigDict, stored: ConfigDict | None = None) -> ConfigDict:
    """Imports any outside code, and fills in `config.classes` and a start's temperature.

    `stored` is the config of the run to resume, which no longer needs the files that it began from.
    """
    configs.check(config)
    plugins.import_named(config.method, config.backbone)
    settings = configs.flatten(config)
    if config.split.lower().endswith(".json"):
        if any(config.classes[part] for part in Split._fields):
            raise UserError(f"{config.split} names the classes. Leave --config.classes out.")
        path = Path(config.split).expanduser()
        is_kept = stored and stored.split == path.name and not path.exists()
        parts = stored.classes if stored and is_kept else _parts(path)
        settings |= {f"classes.{part}": tuple(parts[part]) for part in Split._fields}
        settings["split"] = path.name
    if config.init_from:
        if stored and stored.init_from == config.init_from:
            earlier, temperature = stored.classes.earlier, stored.temperature
        else:
            source = start_of(config)
            earlier, temperature = tuple(source.seen_classes), source.temperature
        settings["classes.earlier"] = earlier
        if config.temperature == configs.defaults().temperature:
            settings["temperature"] = temperature
    return configs.from_flat(settings)


def start_of(config: ConfigDict) -> model.Model:
    """Loads the model that a run starts from."""
    is_bundled = config.init_from == "bundled"
    source = model.load(None if is_bundled else config.init_from)
    if differences := _differences(source.config, config, _MEANING):
        remedy = "Use configs/finetune.py" if is_bundled else "Set the same"
        raise UserError(f"{source.name} has {differences}. {remedy} to start from it.")
    return source


def started(config: ConfigDict, params: Params) -> Params:
    """Takes the starting model's parameters, but for those that stand for its own classes."""
    source, shapes = start_of(config), functools.partial(jax.tree.map, np.shape)
    taken = {name: source.params.get(name) for name in params}
    for name, own in params.items():
        fits = shapes(taken[name]) == shapes(own)
        if name == "classes" or (name == "logits" and not fits):
            taken[name] = own
        elif not fits:
            differences = _differences(source.config, config, _SHAPING)
            cause = differences or f"other shapes in {name}"
            raise UserError(f"{source.name} has {cause}. Set the same to start from it.")
    return taken


def _differences(theirs: ConfigDict, ours: ConfigDict, names: tuple[str, ...]) -> str:
    return ", ".join(f"{name}={theirs[name]}" for name in names if theirs[name] != ours[name])


def _parts(path: Path) -> dict[str, Any]:
    parts = read_json(path, "Correct it")
    if not isinstance(parts, dict) or not all(
        isinstance(names, list) and all(isinstance(name, str) for name in names)
        for names in parts.values()
    ):
        raise UserError(
            f'{path} must hold lists of class names, as in {{"train": ["nut", ...], '
            '"validation": [...], "test": [...]}.'
        )
    if unknown := parts.keys() - {*Split._fields}:
        raise UserError(f"{path} has a part {min(unknown)!r}. Use train, validation and test.")
    if not parts.get("train"):
        raise UserError(f'{path} has no classes in "train". List some there.')
    return {part: sorted({*parts.get(part, ())}) for part in Split._fields}
