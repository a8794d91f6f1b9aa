import collections

import pytest

from data_prep.errors import UserError
from maml_pointnet.experiments import paper
from maml_pointnet.experiments.estimate import Estimate
from maml_pointnet.experiments.plan import Plan, experiments
from maml_pointnet.runs.model import method_of
from tests import commands


def test_overrides_reach_every_run_but_leave_the_baselines_what_they_are(tmp_path):
    changes = {"steps": 86, "inner_steps": 3, "seed": 9}
    runs = {
        r.name: r.config for r in Plan(tmp_path, tmp_path, changes, ["0", "3"], None, "quick").runs
    }
    assert len(runs) == 2 * (len(experiments()) - 1) + 2
    assert {config.seed for config in runs.values()} == {9}
    assert (runs["fold3/n5k2"].split, runs["fold3/n5k2"].steps) == ("paper:3", 86)
    assert (runs["fold0/fast"].pretrain.steps, runs["fold0/siamese"].cycle.steps) == (80, 86)
    assert runs["fold0/untrained"].steps == runs["fold0/scratch"].steps == 0
    assert runs["fold0/protonet"].inner_steps == 0


def test_each_seed_gets_every_run_and_seed_0_keeps_its_folders(tmp_path):
    runs = Plan(tmp_path, tmp_path, {}, ["0"], ["fast"], "quick", ["0", "7", "7"]).runs
    assert [(r.name, r.config.seed) for r in runs] == [("fold0/fast", 0), ("seed7/fold0/fast", 7)]


@pytest.mark.parametrize(
    ("changes", "folds", "only", "message"),
    [
        ({}, ["5"], None, "0 to 4"),
        ({}, ["0"], ["n4k4"], "n4k4"),
        ({"n_way": 4}, ["0"], None, "n_way"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(tmp_path, changes, folds, only, message):
    with pytest.raises(UserError, match=message):
        Plan(tmp_path, tmp_path, changes, folds, only, "full").runs  # noqa: B018


def test_the_total_time_is_that_of_the_busiest_gpu():
    totals = [Estimate([5, 1, 1, 2], "", gpus).total() for gpus in (0, 1, 2, 8)]
    assert totals == [9, 9, 5, 5]


def test_every_config_of_the_papers_tables_is_in_the_sweep_at_its_full_budget(tmp_path):
    runs = Plan(tmp_path, tmp_path, {}, ["0"], None, "full").runs
    shipped = {path.stem for path in (commands.REPOSITORY / "configs").glob("*.py")}
    assert {run.file for run in runs} == shipped - {"demo", "finetune", "scans"}
    assert {key for run in runs for key in run.changes} == {"split", "data"}


def test_the_comparison_gives_every_method_one_backbone_and_budget(tmp_path):
    runs = {r.name: r.config for r in Plan(tmp_path, tmp_path, {}, ["0"], None, "compare").runs}
    trained = [config for config in runs.values() if config.steps]
    assert len({(c.steps, c.backbone, c.model.to_json()) for c in trained}) == 1
    assert len({config.num_points for config in runs.values()}) == 1
    assert trained[0].steps >= 2000 and trained[0].num_points >= 256 and trained[0].model.tnets

    seeds = collections.defaultdict(list)
    for config in runs.values():
        method = method_of(config)
        cell = (config.n_way, config.k_shot) if method.fixed_way else None
        assert config.n_query == config.k_shot
        seeds[method.title, cell].append(config.seed)
    expected = {("MAML", cell): [0] for cell in paper.CELLS} | {("from scratch", None): [0]}
    for title in ("MAML", "first-order MAML", "ANIL", "Meta-SGD"):
        expected |= {(title, (3, 3)): [0, 1, 2], (title, (5, 1)): [0]}
    for title in ("ProtoNet", "Siamese", "untrained features"):
        expected[title, None] = [0, 1, 2]
    assert seeds == expected
