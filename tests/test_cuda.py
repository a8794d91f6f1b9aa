"""Lowers the programs for CUDA, which needs no GPU, and reads what they would do there."""

import re

import jax
import numpy as np
import pytest

from maml_pointnet import config
from maml_pointnet.data.episodes import Pool
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.predictor import Predictor
from maml_pointnet.models.backbone import Clouds
from maml_pointnet.runs import model
from maml_pointnet.runtime import devices, programs
from maml_pointnet.training.step import Trainer

CLOUDS = 13  # no other loop has this length, or twice it
POOL = Pool(
    np.zeros((CLOUDS * 4, 64, 3), np.float32),
    np.full(CLOUDS * 4, 64, np.int32),
    np.arange(CLOUDS * 4, dtype=np.int32).reshape(CLOUDS, 4),
)


@pytest.fixture(autouse=True)
def accelerator(monkeypatch):
    monkeypatch.setattr(devices, "is_cpu", lambda: False)


def faults(function, *arguments):
    """Lists the loops over single clouds, and the calls back to the host."""
    # Afresh, as JAX would reuse what it traced for a CPU.
    exported = jax.export.export(programs.jit(lambda *a: function(*a)), platforms=["cuda"])
    text = exported(*arguments).mlir_module()
    limits = [
        re.search(rf"{name} = stablehlo.constant dense<(\d+)>|$", body)[1] or "1"
        for body in text.split("func.func")
        for name in re.findall(r"cond \{\s+%\S+ = stablehlo.compare +LT, \S+ (%\w+)", body)
    ]
    loops = [limit for limit in limits if int(limit) % CLOUDS == 0]
    return loops + re.findall(r"python_\w+_callback|lapack_\w+|stablehlo\.(?:send|recv)\b", text)


def method_of(name):
    settings = config.shipped(name)
    settings.update(n_way=CLOUDS, k_shot=1, n_query=1, num_points=64)
    settings.pretrain.batch = CLOUDS
    return model.method_of(settings)


@pytest.mark.parametrize("name", ["n3k3", "scans"])
def test_the_training_step(name):
    trainer = Trainer(method_of(name), CLOUDS)
    state = jax.eval_shape(trainer.initial_state)
    assert not faults(lambda *both: trainer.step(trainer.stages[0], *both), POOL, state)


def test_the_evaluator():
    method = method_of("n3k3")
    params = jax.eval_shape(lambda: model.initial_params(method, CLOUDS))
    episode = POOL, params, POOL, POOL.members[None, :, :2], np.int32(0)
    assert not faults(Evaluator(method)._whole_episode, *episode)


def test_predict_and_that_a_loop_would_show(monkeypatch):
    bundled = model.load().for_task({"n_way": 2})

    def predict(params, clouds):
        predictor = Predictor(bundled.method)
        inputs = predictor.embed(params, clouds)
        adapted = predictor.adapt(params, inputs, np.arange(CLOUDS) % 2)
        return predictor.answer(params, adapted, inputs)

    clouds = Clouds(POOL.points[:CLOUDS], np.ones((CLOUDS, 64), bool))
    assert not faults(predict, bundled.params, clouds)
    monkeypatch.setattr(devices, "is_cpu", lambda: True)
    assert faults(method_of("fast").backbone.preprocess, clouds) == [str(CLOUDS)]
