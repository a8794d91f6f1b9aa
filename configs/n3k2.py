"""The paper's 3-way 2-shot run: python -m maml_pointnet.train --config=configs/n3k2.py"""

from ml_collections import ConfigDict

from maml_pointnet.config import paper_cell


def get_config() -> ConfigDict:
    return paper_cell(n_way=3, k_shot=2)
