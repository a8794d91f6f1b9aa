"""A trained model, and its one loader: from a run folder, an exported file, or the bundled one."""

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
from maml_pointnet import methods
from maml_pointnet.data import corpus
from maml_pointnet.data.augment import Augmentation
from maml_pointnet.data.episodes import Pool, Sampler
from maml_pointnet.data.splits import split_of
from maml_pointnet.methods.interface import Draw, Examples, Method
from maml_pointnet.models.backbone import Params
from maml_pointnet.runs import files, formats
from maml_pointnet.runs.folder import RunFolder, belongs_to_a_run
from maml_pointnet.runtime import devices, traces

BUNDLED = Path(__file__).parents[1] / "bundled.npz"
_NOTED = {"config", "train_classes", "step", "temperature", "data_crc32", "classifier"}


def _file_kind(title: str, *parts: str) -> outputs.Kind:
    def recognises(path: Path) -> bool:
        return files.read_notes(path).keys() & {"config", "classifier"} == {*parts}

    return outputs.Kind(title, (".npz", ""), recognises, belongs_to_a_run)


# Two kinds, as an export must not replace a classifier, whose examples it would lose.
MODEL_FILE = _file_kind("a model file", "config")
CLASSIFIER_FILE = _file_kind("a saved classifier", "config", "classifier")


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    name: str  # what messages and results call it
    params: Params
    config: ConfigDict
    train_classes: list[str]
    step: int
    temperature: float  # divides the logits, to calibrate the probabilities
    data_crc32: str | None = None  # of the data set that it was trained on
    classifier: dict[str, Any] | None = None  # what a saved classifier notes of its examples

    @functools.cached_property
    def method(self) -> Method:
        return method_of(self.config)

    @functools.cached_property
    def on_device(self) -> Params:
        return jax.device_put(self.params)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def seen_classes(self) -> list[str]:
        """Its training classes, and those of any model that it started from."""
        return sorted({*self.train_classes, *self.config.classes.earlier})

    def for_task(self, changes: dict[str, Any]) -> "Model":
        """Gives the model with the settings of another task, by dotted name."""
        method = self.method
        if method.fixed_way and changes.get("n_way", method.way) != method.way:
            raise UserError(
                f"{self.name} has a fixed number of classes, {method.way}, and cannot tell "
                f"{changes['n_way']} apart. Use the bundled model, which takes any number, or "
                f"train with --config.n_way={changes['n_way']}."
            )
        if changes.get("inner_steps") and not method.has_inner_steps:
            raise UserError(f"{self.name} is a {self.config.method} model, with no inner steps.")
        config = configs.from_flat(configs.flatten(self.config) | changes)
        configs.check(config)
        return dataclasses.replace(self, config=config)

    def save(self, path: Path, classifier: dict[str, Any] | None = None, **arrays: Any) -> None:
        """Writes one file. A classifier adds its notes, and its examples' arrays."""
        path = (CLASSIFIER_FILE if classifier else MODEL_FILE).check(path)
        # Paths are of no use elsewhere, and may name their owner.
        config = self.config.to_dict()
        config |= {key: Path(config[key]).name for key in ("data", "init_from")}
        notes = {key: getattr(self, key) for key in sorted(_NOTED)} | {"config": config}
        notes |= {"format_version": formats.VERSION, "classifier": classifier}
        notes = {key: value for key, value in notes.items() if value is not None}
        files.write_arrays(path, {"params": self.params, **arrays}, notes)


def method_of(config: ConfigDict) -> Method:
    """Builds a config's method. Equal configs share one, and so its compiled programs."""
    return _method(config.to_json())


def initial_params(method: Method, classes: int) -> Params:
    """Draws the parameters of step 0. The seed's other key is for the training tasks."""
    return method.init(jax.random.split(jax.random.key(method.config.seed))[0], classes)


def calibrated(method: Method, params: Params, training: Pool) -> Params:
    """Lets the method measure what it needs to on batches of the training shapes."""
    return method.calibrate(params, batches(method, training))


def batches(method: Method, training: Pool) -> Draw:
    return jax.tree_util.Partial(_batches(method), training)


def load(path: str | os.PathLike[str] | None = None, checkpoint: str = "best") -> Model:
    """Loads a run folder's `checkpoint`, an exported file, or with no path the bundled model."""
    source = BUNDLED if path is None else Path(path).expanduser()
    if not source.exists():
        raise UserError(f"{source} is not a run folder or a model file: it does not exist.")
    if source.is_dir():
        return _from_run(RunFolder(source), checkpoint)
    if checkpoint != "best":
        raise UserError("only a run folder has other checkpoints. Name one with --workdir.")
    notes = files.read_notes(source)
    if "format_version" not in notes:
        raise UserError(f"{source} is not an exported model. Name its run folder instead.")
    name = "the bundled model" if path is None else str(source)
    return _read(source, name, formats.migrate(notes, source))


def _from_run(folder: RunFolder, checkpoint: str) -> Model:
    config, notes = folder.read()
    notes |= {"config": config, "data_crc32": notes["data"]["crc32"]}
    notes |= {"step": 0, "temperature": config.temperature}  # unless a checkpoint has its own
    if checkpoint == "initial" and not config.init_from:
        return _untrained(f"{folder.path} (untrained)", notes)
    if checkpoint == "best" and not folder.checkpoint(checkpoint).exists():
        checkpoint = "latest"  # a run has no best checkpoint until its first validation
    if not (path := folder.checkpoint(checkpoint)).exists():
        raise UserError(f"{folder.path} has no checkpoint yet. Train it first.")
    return _read(path, folder.describe(checkpoint), notes)


def _untrained(name: str, notes: dict[str, Any]) -> Model:
    config, classes = notes["config"], len(notes["train_classes"])
    method = method_of(config)
    params = devices.replicate(jax.jit(initial_params, static_argnums=(0, 1))(method, classes))
    if method.embeds:
        data = corpus.find(notes["data"], config.data)
        params = calibrated(method, params, data.pool(split_of(config, data.data).train))
    params = devices.copy_to_host(params)
    return Model(name, params, **{k: notes[k] for k in _NOTED & notes.keys()})


def _read(path: Path, name: str, notes: dict[str, Any]) -> Model:
    like = _shapes(method_of(notes["config"]), len(notes["train_classes"]))
    tree, stored = files.read_arrays(path, {"params": like})
    notes |= {key: stored[key] for key in ("step", "temperature") if key in stored}
    return Model(name, tree["params"], **{k: notes[k] for k in _NOTED & notes.keys()})


@functools.lru_cache(16)
def _batches(method: Method) -> Draw:
    # Classes are as frequent here as in the batches that the backbone learns from.
    weighting = 0.0 if any(stage.weighting is not None for stage in method.stages()) else None

    def draw(pool: Pool, size: int, index: Any, points: int | None) -> Examples:
        key = jax.random.fold_in(jax.random.key(~method.config.seed), index)
        clouds, labels, _ = Sampler.of(method.config).batch(pool, size, key, weighting)
        return Examples(clouds.first(points), labels)

    return draw


@functools.lru_cache(16)
def _method(text: str) -> Method:
    config = configs.from_json(text)
    return methods.build(config, Augmentation(**config.augment))


@functools.lru_cache(8)
def _shapes(method: Method, classes: int) -> Params:
    def shapes() -> Params:
        return jax.eval_shape(lambda: initial_params(method, classes))

    with jax.enable_x64(False):
        key = method.config.to_json(), classes
        return traces.remembered(shapes, key, traces.of_this_command())
