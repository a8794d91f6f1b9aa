"""The stored format's version, and the migration of older ones. No other code knows of them."""

import json
from pathlib import Path
from typing import Any

from data_prep.errors import UserError
from maml_pointnet import config as configs

VERSION = 2

# What a file means by a setting that it lacks, whatever the defaults become. Never change a value.
# A new setting goes there too, with the value under which older files behave as they did.
_WHEN_ABSENT = configs.flatten(json.loads(Path(__file__).with_name("when_absent.json").read_text()))
_CLASSIFIER_WHEN_ABSENT = dict.fromkeys(("support_up", "columns", "unknown", "names"))
_CLASSIFIER_WHEN_ABSENT |= {"size": "auto", "support_scene": "no", "enrolled": False}


def migrate(notes: dict[str, Any], source: object) -> dict[str, Any]:
    """Brings a model file's notes, or a run's record with its config, up to today's format."""
    if notes["format_version"] > VERSION:
        raise UserError(f"{source} was written by a newer release. Upgrade maml-pointnet.")
    config = configs.from_flat(_WHEN_ABSENT | configs.flatten(notes["config"]))
    if notes["format_version"] == 1:
        # That format stored ProtoNet as Proto-MAML with its parts off, under the same array names.
        has_parts = config.inner_steps or config.whitening.rank
        episodic_steps = config.pretrain.steps if config.pretrain.loss == "episodes" else 0
        if config.method == "proto_maml" and not has_parts and config.steps <= episodic_steps:
            config.method, config.pretrain.loss = "protonet", "classes"  # which it does not read
    if "classifier" in notes:
        notes["classifier"] = _CLASSIFIER_WHEN_ABSENT | notes["classifier"]
    return notes | {"config": config}


def migrate_results(results: dict[str, Any]) -> dict[str, Any]:
    """Brings stored results up to today's format."""
    renamed = {"spec" if key == "question" else key: value for key, value in results.items()}
    return {"precision": "float32", "size": "auto"} | renamed
