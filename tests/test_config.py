import runpy
from pathlib import Path

import pytest

from data_prep.errors import UserError
from maml_pointnet import config
from tests import reference

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize("n_way", [3, 5])
@pytest.mark.parametrize("k_shot", [1, 2, 3, 5, 7])
def test_the_ten_cells_carry_the_papers_settings(n_way, k_shot):
    cell = runpy.run_path(CONFIGS / f"n{n_way}k{k_shot}.py")["get_config"]()
    config.check(cell)
    assert (cell.n_way, cell.k_shot, cell.n_query, cell.num_points) == (n_way, k_shot, k_shot, 2500)
    assert (cell.meta_batch, cell.inner_steps, cell.inner_lr, cell.steps) == (4, 1, 0.4, 400_000)
    assert cell.meta_lr == (4e-4 if n_way == 3 else 5e-5)
    assert (cell.split, cell.second_order, cell.adapt_tnets) == ("paper:0", True, True)


def test_n_query_follows_k_shot_until_it_is_set():
    settings = config.defaults()
    settings.k_shot = 5
    assert settings.n_query == 5
    settings.n_query = 15
    assert (settings.k_shot, settings.n_query) == (5, 15)


def test_a_stored_config_keeps_its_n_query():
    stored = config.from_json(config.defaults().to_json())
    assert stored.to_dict() == config.defaults().to_dict()
    stored.k_shot = 1
    assert stored.n_query == 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_way", 1),
        ("k_shot", 0),
        ("steps", -1),
        ("eval_every", 0),
        ("meta_lr", float("nan")),
        ("seed", 2**40),
        ("model.dropout", 1.0),
        ("model.trunk", (64,)),
        ("model.head", (0,)),
        ("inner_step", 5),
    ],
)
def test_a_bad_setting_is_named(name, value):
    settings = config.defaults()
    group, _, key = name.rpartition(".")
    (settings[group] if group else settings)[key] = value
    with pytest.raises(UserError, match=name):
        config.check(settings)


@pytest.mark.parametrize(
    ("name", "shipped", "doubled"), [("fast", 800, 1600), ("protonet", 4000, 8000)]
)
def test_the_backbones_steps_follow_the_runs_until_they_are_set(name, shipped, doubled):
    settings = config.shipped(name)
    assert settings.pretrain.steps == shipped
    settings.steps *= 2
    assert settings.pretrain.steps == doubled
    settings.pretrain.steps, settings.steps = 7, 9
    assert (settings.pretrain.steps, settings.steps) == (7, 9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "mamml"}, "'mamml'. Choose anil, .*maml, .*module:Class"),
        ({"method": "interface"}, "'interface'. Choose"),
        ({"method": "os.path"}, "'os.path'. Choose"),
        ({"backbone": "dgcnn"}, "'dgcnn'. Choose pointnet or"),
        ({"method": "scratch"}, "Set steps to 0"),
        ({"pretrain__steps": 5}, "has no pretrain.steps"),
    ],
)
def test_an_unknown_name_or_a_stage_that_the_method_lacks_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        reference.method(**changes).stages()
