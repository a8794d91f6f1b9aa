"""The paper's 3-way 2-shot run: maml-pointnet train --config=configs/n3k2.py"""

from ml_collections import ConfigDict

from maml_pointnet.config import PAPER_COMPARE, PAPER_QUICK, paper_cell

QUICK = PAPER_QUICK
COMPARE = PAPER_COMPARE


def get_config() -> ConfigDict:
    return paper_cell(n_way=3, k_shot=2)
