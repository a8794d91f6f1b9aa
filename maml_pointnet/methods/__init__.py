"""MAML and its rivals. They know no particular network.

`config.method` names a module of this folder, whose `METHOD` is the class. Nothing lists them.
"""

import importlib
import pkgutil

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import models
from maml_pointnet.methods.interface import Method, Transform


def build(config: ConfigDict, augment: Transform) -> Method:
    """Makes the config's method on its backbone. `augment` changes the clouds that it trains on."""
    modules = [module.name for module in pkgutil.iter_modules(__path__)]
    if config.method in modules and (method := _defined_in(config.method)):
        return method(models.build(config), config, augment)
    known = ", ".join(filter(_defined_in, modules))
    remedy = f"or add maml_pointnet/methods/{config.method}.py, which must set METHOD"
    raise UserError(f"method is {config.method!r}. Choose {known}, {remedy}.")


def _defined_in(module: str) -> type[Method] | None:
    return getattr(importlib.import_module(f"{__name__}.{module}"), "METHOD", None)
