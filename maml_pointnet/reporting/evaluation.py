"""Evaluates a stored run, on its own test classes or on another data set."""

from pathlib import Path

import jax

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.splits import distinct_shapes, split_shapes
from maml_pointnet.methods.interface import Params
from maml_pointnet.reporting import progress
from maml_pointnet.reporting.evaluator import Evaluator
from maml_pointnet.reporting.results import Results, measure
from maml_pointnet.training import checkpoints, devices
from maml_pointnet.training.run_folder import RunFolder
from maml_pointnet.training.step import Stepper


def evaluate(
    workdir: Path,
    *,
    data: Path | None = None,
    checkpoint: str = "best",
    part: str = "test",
    n_way: int | None = None,
    k_shot: int | None = None,
    n_query: int | None = None,
    num_points: int | None = None,
    episodes: int | None = None,
    seed: int | None = None,
) -> Results:
    """Any setting left out is the run's own, so that by default this repeats its meta-test."""
    folder = RunFolder(workdir)
    config, record = folder.read()
    if n_way not in (None, config.n_way):
        raise UserError(
            f"the model in {workdir} has a fixed number of classes, {config.n_way}. "
            f"Leave out --n_way, or train with --config.n_way={n_way}."
        )
    changes = {
        "k_shot": k_shot,
        "n_query": n_query,
        "num_points": num_points,
        "evaluation.test_episodes": episodes,
        "evaluation.seed": seed,
    }
    config.update_from_flattened_dict({k: v for k, v in changes.items() if v is not None})
    configs.check(config)

    mesh = devices.task_mesh()
    if data is None:
        corpus = _training_corpus(config.data, record["data"], mesh)
        shapes = getattr(split_shapes(config.split, corpus.data), part)
        title = f"the {part} part of split {config.split}"
        if not shapes.any():
            raise UserError(f"{title} is empty. Name another data set with --data.")
    else:
        corpus = Corpus(data, mesh)
        shapes, title = distinct_shapes(corpus.data), str(data)
    stepper = Stepper(config, mesh)
    stepper.sampler.check(corpus.data, shapes, title)

    params, checkpoint, step = _load(folder, checkpoint, stepper)
    progress.say(f"Evaluating on {devices.describe(mesh)}")
    evaluator = Evaluator(stepper.method, stepper.sampler, mesh, config.evaluation.seed)
    episodes = config.evaluation.test_episodes
    results = measure(evaluator, params, corpus, shapes, episodes, record["train_classes"])
    origin = {"split": config.split, "part": None if data else part, "checkpoint": checkpoint}
    return results | {"workdir": str(workdir), **origin, "step": step}


def _training_corpus(path: str, identity: dict[str, str], mesh: jax.sharding.Mesh) -> Corpus:
    # The config's path may be relative to a folder that we are not in, or that has moved.
    corpus = Corpus(identity["path"] if Path(identity["path"]).exists() else path, mesh)
    if corpus.identity["crc32"] != identity["crc32"]:
        raise UserError(
            f"{corpus.path} has changed since training, so its split may have too. "
            "Restore it, or pass it as --data to evaluate on all its classes."
        )
    return corpus


def _load(folder: RunFolder, name: str, stepper: Stepper) -> tuple[Params, str, int]:
    if name == "initial":
        return stepper.initial_state().params, name, 0
    if not folder.checkpoint(name).exists():
        name = "latest"  # a run has no best checkpoint until its first validation
    if not folder.checkpoint(name).exists():
        raise UserError(f"{folder.path} has no checkpoint yet. Train it first.")
    like = {"params": jax.eval_shape(stepper.initial_state).params}
    tree, notes = checkpoints.load(folder.checkpoint(name), like)
    return tree["params"], name, notes["step"]
