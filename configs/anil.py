"""ANIL at MAML's budget: maml-pointnet train --config=configs/anil.py"""

from ml_collections import ConfigDict

from maml_pointnet.config import PAPER_COMPARE, PAPER_QUICK, paper_cell

QUICK = PAPER_QUICK
COMPARE = PAPER_COMPARE


def get_config() -> ConfigDict:
    config = paper_cell(n_way=3, k_shot=3)
    config.method = "anil"
    return config
