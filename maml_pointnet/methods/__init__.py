"""MAML and its rivals. They know no particular network.

`config.method` names a module of this folder, whose `METHOD` is the class. Nothing lists them.
It may also name a class from outside, as `module:Class`.
"""

import importlib
import pkgutil

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import models
from maml_pointnet.methods.interface import Method, Transform
from maml_pointnet.runtime import plugins


def build(config: ConfigDict, augment: Transform) -> Method:
    """Makes the config's method on its backbone. `augment` changes the clouds that it trains on."""
    if plugins.is_outside(config.method):
        outside = plugins.find("method", config.method, Method)  # type: ignore[type-abstract]
        return outside(models.build(config), config, augment)
    modules = [module.name for module in pkgutil.iter_modules(__path__)]
    if config.method in modules and (method := _defined_in(config.method)):
        return method(models.build(config), config, augment)
    known = ", ".join(filter(_defined_in, modules))
    raise UserError(f"method is {config.method!r}. Choose {known}, or your own as module:Class.")


def _defined_in(module: str) -> type[Method] | None:
    return getattr(importlib.import_module(f"{__name__}.{module}"), "METHOD", None)
