"""Meta-SGD (Li, Zhou, Chen and Li, 2017): MAML that also learns an inner rate for each weight."""

import jax
import jax.numpy as jnp

from maml_pointnet.methods.maml import MamlMethod
from maml_pointnet.models.backbone import Params


class MetaSgd(MamlMethod):
    title = "Meta-SGD"

    def init(self, key: jax.Array, classes: int) -> Params:
        """Adds the `rates`, which start at MAML's and are free to change sign."""
        params, rates = super().init(key, classes), {}
        for name, rate in super().inner_rates(params).items():
            if rate is not None:
                rates[name] = jax.tree.map(lambda x, r=rate: jnp.full_like(x, r), params[name])
        return params | {"rates": rates}

    def inner_rates(self, params: Params) -> Params:
        return dict.fromkeys(params) | params["rates"]


METHOD = MetaSgd
