"""Every setting of a run, with the paper's 3-way 3-shot experiment as the default."""

import functools
import json
import math
import re
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from data_prep import flag_help
from data_prep.errors import UserError, nearest_hint
from maml_pointnet.runtime import plugins

# Settings on which no step depends. The data is known by its content, not by its path.
BOOKKEEPING = ("data", "steps", "checkpoint_every", "log_every")

# What `./run.sh quick` changes in a run of the paper's MAML, or of a method at its budget.
PAPER_QUICK = {"num_points": 128, "steps": 200, "eval_every": 100, "log_every": 20}
PAPER_QUICK |= {"evaluation.validation_episodes": 60, "evaluation.test_episodes": 200}

# What `./run.sh compare` gives every method alike, and then how it trains MAML and its variants.
SAME_POINTS = {"num_points": 256}
SAME_BUDGET = SAME_POINTS | {"steps": 2000, "eval_every": 1000, "checkpoint_every": 1000}
PAPER_COMPARE = SAME_BUDGET | {"meta_lr": 0.003, "cycle.steps": SAME_BUDGET["steps"]}
PAPER_COMPARE |= {"augment.heading": True, "augment.stretch": 0.2}

SIZES = ("auto", "off")
SUPPORT_SCENES = ("no", "yes", "auto")
SIZE_HELP = "Whether true size is a cue. With auto it counts as far as the examples bear it out."

_AT_LEAST = {"n_way": 2, "pretrain.batch": 2, "supervised.batch": 2, "temperature": 0.01}
_COUNTS = re.compile(
    r"k_shot|n_query|num_points|meta_batch|\w+_every|evaluation\.\w+_episodes|scratch\.steps"
    r"|local\.(?!spreads)\w+|whitening\.(clouds|points)"
)
_FRACTIONS = re.compile(r"\w+\.dropout|supervised\.smoothing|augment\.(stretch|thin)")
_CHOICES = {
    "pretrain.loss": ("classes", "episodes"),
    "precision": ("float32", "tensorfloat32", "bfloat16"),
}


def defaults() -> ConfigDict:
    """Gives the settings that a file in `configs/` starts from. docs/training.md explains each."""
    config = ConfigDict()
    config.data = "data/modelnet40.h5"
    config.split = "paper:0"
    config.seed = 0
    config.init_from = ""
    # Filled in by training, from a split's file and from the model that it starts from.
    config.classes = {"train": (), "validation": (), "test": (), "earlier": ()}

    config.n_way = 3
    config.k_shot = 3
    config.n_query = config.get_oneway_ref("k_shot")  # follows k_shot until it is set itself
    config.num_points = 2500
    config.min_max = False

    config.method = "maml"
    config.inner_steps = 1
    config.inner_lr = 0.4
    config.adapt_tnets = True
    config.second_order = True

    config.steps = 400_000
    config.meta_batch = 4
    config.meta_lr = 4e-4
    config.cycle = {"steps": 0, "floor": 0.01, "decay": 1.0}
    config.weight_decay = 0.0
    config.clip_norm = 2.5
    config.precision = "float32"

    config.backbone = "pointnet"
    config.model = {"stem": (64, 64), "trunk": (64, 128, 1024), "head": (512, 256)}
    config.model.update(tnets=True, tnet_gain=0.002, dropout=0.0, orthogonality=1e-3)
    config.local = {"radii": (0.07, 0.14, 0.28), "training_points": 192}
    config.local.update(described=2500, posed=192, hidden=128, features=1536, spreads=0)
    config.pretrain = {"steps": 0, "loss": "classes", "batch": 48}
    config.pretrain.update(lr=0.03, weight_decay=0.05, dropout=0.5, scale=16.0)
    config.whitening = {"rank": 256, "clouds": 4096, "points": 256}
    config.supervised = {"batch": 32, "class_weights": 0.5, "focus": 1.0, "smoothing": 0.0}
    config.scratch = {"steps": 20, "lr": 1e-3}
    config.temperature = 1.0
    config.augment = {"heading": False, "stretch": 0.0, "noise": 0.0, "thin": 0.0, "cut": 0.0}
    config.augment.update(scan=0.0, bite=0.0)
    config.evaluation = {"validation_episodes": 200, "test_episodes": 600, "seed": 0}

    config.eval_every = 1000
    config.checkpoint_every = 250
    config.log_every = 50
    config.task_chunk = 0
    return config


def paper_cell(n_way: int, k_shot: int) -> ConfigDict:
    """Gives the settings of one cell of the paper's Table 2."""
    config = defaults()
    config.update(n_way=n_way, k_shot=k_shot, meta_lr={3: 4e-4, 5: 5e-5}[n_way])
    return config


def shipped_file(name: str) -> Path:
    folder = Path(__file__).with_name("configs")
    if not folder.exists():  # a clone
        folder = Path(__file__).parents[1] / "configs"
    return folder / f"{name}.py"


def shipped(name: str) -> ConfigDict:
    return runpy.run_path(str(shipped_file(name)))["get_config"]()


def described() -> str:
    """Lists the settings for a terminal, from the tables of settings.md."""
    text = Path(__file__).with_name("settings.md").read_text(encoding="utf-8")
    text = re.sub(r"See \[\w+\]\(\.\./(.*?)#.*?\)", r"See \1", text)
    text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text)
    lines = ["settings, for --config.KEY=VALUE:"]
    for row in re.findall(r"^\| (`.*) \|$", text, re.M):
        keys, values, meaning = row.replace("`", "").split(" | ")
        lines.append(flag_help.entry(f"{keys} = {values}", meaning))
    return "\n".join(lines)


def keeps_size(size: str) -> bool:
    """Reads the option that says whether true size is a cue."""
    if size not in SIZES:
        raise UserError(f"size is {size!r}. Choose {' or '.join(map(repr, SIZES))}.")
    return size == "auto"


def from_json(text: str) -> ConfigDict:
    """Undoes `ConfigDict.to_json`, whose text can serve as a cache's key."""
    return from_flat(flatten(json.loads(text)))


def from_flat(settings: Mapping[str, Any]) -> ConfigDict:
    """Undoes `flatten`. It adds no default, so a stored config cannot change its meaning."""
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        *groups, key = name.split(".")
        group = functools.reduce(lambda tree, part: tree.setdefault(part, {}), groups, nested)
        group[key] = value
    return ConfigDict(nested)


def flatten(settings: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Lists settings by dotted name, with tuples in place of JSON's lists."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping | ConfigDict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = tuple(value) if isinstance(value, list) else value
    return flat


def own_group(config: ConfigDict) -> str:
    """Names the group that holds the method's own settings."""
    return "custom" if plugins.is_outside(config.method) else config.method


def check(config: ConfigDict) -> None:
    """Refuses settings that cannot work. A method may have a group of its own."""
    settings = flatten(config)
    added = settings.keys() - flatten(defaults()).keys()
    if unknown := [name for name in added if not name.startswith(f"{own_group(config)}.")]:
        hint = nearest_hint(min(unknown), flatten(defaults()))
        raise UserError(f"method {config.method} has no setting {min(unknown)}.{hint}")
    for name, value in settings.items():
        if name in added or name.startswith("classes."):
            continue
        if isinstance(value, int | float):
            least = 1 if _COUNTS.fullmatch(name) else _AT_LEAST.get(name, 0)
            limit = 2**31 if isinstance(value, int) else math.inf
            limit = 1 if _FRACTIONS.fullmatch(name) else limit
            if not least <= value < limit:
                top = "finite" if limit == math.inf else f"below {limit}"
                raise UserError(f"{name} is {value}. It must be at least {least} and {top}.")
        elif name == "local.radii":
            if not value or not all(isinstance(n, int | float) and n > 0 for n in value):
                raise UserError(f"{name} is {value}. It needs one or more positive numbers.")
        elif isinstance(value, tuple) and not all(isinstance(n, int) and n > 0 for n in value):
            raise UserError(f"{name} is {value}. Its widths must be positive whole numbers.")
        elif value not in _CHOICES.get(name, [value]):
            raise UserError(f"{name} is {value!r}. Choose {' or '.join(_CHOICES[name])}.")
    if not config.model.stem or len(config.model.trunk) < 2:
        raise UserError("model.stem needs at least one width, and model.trunk at least two.")
