"""A trained model: from a run folder, from an exported file, or the bundled one."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from data_prep import outputs
from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet import learner
from maml_pointnet.methods.interface import Params
from maml_pointnet.training import checkpoints
from maml_pointnet.training.run_folder import RunFolder

FORMAT_VERSION = 1
BUNDLED = Path(__file__).with_name("bundled.npz")


def _has_examples(path: Path) -> bool | None:
    """None for a file that is no model file."""
    notes = checkpoints.notes(path)
    return "classifier" in notes if {"format_version", "config"} <= notes.keys() else None


# An export must not replace a classifier, whose examples it would lose.
MODEL_FILE = outputs.Kind("a model file", (".npz", ""), lambda path: _has_examples(path) is False)
CLASSIFIER_FILE = outputs.Kind("a saved classifier", (".npz", ""), _has_examples)


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    name: str  # what messages and results call it
    config: ConfigDict
    params: Params
    train_classes: list[str]
    step: int
    temperature: float  # divides the logits, to calibrate the probabilities
    data_crc32: str | None = None  # of the data set that it was trained on

    def config_for(self, changes: dict[str, Any]) -> ConfigDict:
        """The model's config with the settings of another task, by dotted name."""
        ways = self.config.n_way
        if self.config.method == "maml" and changes.get("n_way", ways) != ways:
            raise UserError(
                f"{self.name} has a fixed number of classes, {ways}, and cannot tell "
                f"{changes['n_way']} apart. Use the bundled model, which takes any number, or "
                f"train with --config.n_way={changes['n_way']}."
            )
        if "inner_steps" in changes and self.config.method not in ("maml", "proto_maml"):
            raise UserError(
                f"{self.name} is a {self.config.method} model, which has no inner steps."
            )
        config = configs.from_stored(self.config.to_dict() | changes)
        configs.check(config)
        return config

    def save(self, path: Path, arrays: Any = None, **notes: Any) -> None:
        """Writes the one-file format. `arrays` and `notes` go in beside the model's own."""
        path = (CLASSIFIER_FILE if "classifier" in notes else MODEL_FILE).check(path)
        # The data's path is of no use elsewhere, and may name its owner.
        config = self.config.to_dict() | {"data": Path(self.config.data).name}
        notes |= {
            "format_version": FORMAT_VERSION,
            "config": config,
            "train_classes": self.train_classes,
            "step": self.step,
            "temperature": self.temperature,
            "data_crc32": self.data_crc32,
        }
        checkpoints.save(path, {"params": self.params, "extra": arrays}, notes)


def load(path: str | os.PathLike[str] | None = None, checkpoint: str = "best") -> Model:
    """A run folder's `checkpoint`, an exported file, or with no path the bundled model."""
    if path is None:
        return _from_file(BUNDLED, "the bundled model")
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"{path} is not a run folder or a model file: it does not exist.")
    if path.is_file():
        return _from_file(path, str(path))
    return _from_run(RunFolder(path), checkpoint)


def _from_file(path: Path, name: str) -> Model:
    notes = checkpoints.notes(path)
    if "format_version" not in notes:
        raise UserError(f"{path} is not an exported model. Name its run folder instead.")
    if notes["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was written by a newer release. Upgrade maml-pointnet.")
    return _read(path, name, configs.from_stored(notes["config"]), notes["train_classes"])


def _from_run(folder: RunFolder, checkpoint: str) -> Model:
    config, record = folder.read()
    if not folder.checkpoint(checkpoint).exists():
        checkpoint = "latest"  # a run has no best checkpoint until its first validation
    if not folder.checkpoint(checkpoint).exists():
        raise UserError(f"{folder.path} has no checkpoint yet. Train it first.")
    name = folder.describe(checkpoint)
    model = _read(folder.checkpoint(checkpoint), name, config, record["train_classes"])
    return dataclasses.replace(model, data_crc32=record["data"]["crc32"])


def _read(path: Path, name: str, config: ConfigDict, classes: list[str]) -> Model:
    tree, notes = checkpoints.load(path, {"params": _template(config.to_json(), len(classes))})
    temperature = notes.get("temperature", config.temperature)  # `latest` is not calibrated
    return Model(
        name, config, tree["params"], classes, notes["step"], temperature, notes.get("data_crc32")
    )


@functools.lru_cache(8)
def _template(config: str, classes: int) -> Params:
    """The parameters' shapes and types, which take a while to trace."""
    initial = functools.partial(learner.initial_params, configs.from_json(config), classes)
    with jax.enable_x64(False):
        return jax.eval_shape(lambda: initial(jax.random.key(0)))
