"""PointNet and MAML as the papers state them: dense, unpadded, and with no trick.

They share nothing with the package but the names of the parameters. Below them are the awkward
inputs and small methods on which the two are compared.
"""

import jax
import jax.numpy as jnp
import numpy as np

from maml_pointnet import config
from maml_pointnet.methods.interface import Episode, Examples
from maml_pointnet.models.backbone import Clouds, Encoding
from maml_pointnet.runs.model import method_of


def pointnet(module, params, clouds, statistics):
    """Logits and penalty for a list of [points, 3] arrays. Fills in `statistics` where it lacks."""
    ends = np.cumsum([len(cloud) for cloud in clouds])[:-1]

    def layer(path, x):
        weights = params
        for name in path:
            weights = weights[name]
        z = x @ weights["kernel"].T
        mean, variance = statistics.setdefault(path, (z.mean(0), z.var(0)))
        z = (z - mean) / jnp.sqrt(variance + 1e-5) * weights["scale"] + weights["bias"]
        return jax.nn.relu(z)

    def encoder(path, x):
        for index in range(len(module.trunk) - 1):
            x = layer((*path, f"point_{index}"), x)
        x = jnp.stack([maximum(cloud) for cloud in jnp.split(layer((*path, "pooled"), x), ends)])
        for index in range(len(module.head)):
            x = layer((*path, f"cloud_{index}"), x)
        return x

    def tnet(name, x):
        width, last = x.shape[1], params[name]["offset"]
        offset = encoder((name, "encoder"), x) @ last["kernel"] + last["bias"]
        matrices = jnp.eye(width) + module.tnet_gain * offset.reshape(-1, width, width)
        moved = [cloud @ matrix for cloud, matrix in zip(jnp.split(x, ends), matrices, strict=True)]
        return jnp.concatenate(moved), matrices

    x, penalty = jnp.concatenate(clouds), 0.0
    if module.tnets:
        x, _ = tnet("input_tnet", x)
    for index in range(len(module.stem)):
        x = layer((f"stem_{index}",), x)
    if module.tnets:
        x, matrices = tnet("feature_tnet", x)
        errors = [((jnp.eye(len(matrix)) - matrix @ matrix.T) ** 2).sum() for matrix in matrices]
        penalty = module.orthogonality * sum(errors) / len(errors)
    logits = encoder(("encoder",), x) @ params["logits"]["kernel"] + params["logits"]["bias"]
    return logits, penalty


def maximum(x):
    # The derivative of `max` tests for equality, which fails where XLA rounds two copies apart.
    return x[x.argmax(0), np.arange(x.shape[1])]


def maml_loss(module, params, episode, lr, steps, second_order=True, frozen=()):
    """`lr` is a number, or has one for each weight."""
    rates = lr if isinstance(lr, dict) else jax.tree.map(lambda _: lr, params)

    def loss(params, examples, statistics):
        points, mask, _ = examples.inputs
        clouds = [cloud[real] for cloud, real in zip(points, mask, strict=True)]
        logits, penalty = pointnet(module, params, clouds, statistics)
        picked = jax.nn.log_softmax(logits)[np.arange(len(clouds)), examples.labels]
        return penalty - picked.mean(), statistics

    _, statistics = loss(params, episode.support, {})
    for _ in range(steps):
        grads, statistics = jax.grad(lambda p: loss(p, episode.support, {}), has_aux=True)(params)
        grads = grads if second_order else jax.lax.stop_gradient(grads)
        stepped = jax.tree.map(lambda p, rate, g: p - rate * g, params, rates, grads)
        params = stepped | {name: params[name] for name in frozen}
    return loss(params, episode.query, statistics)[0]


def settings(**changes):
    """The defaults with these changes, where `model__head` stands for `model.head`."""
    found = config.defaults()
    found.update_from_flattened_dict({k.replace("__", "."): v for k, v in changes.items()})
    return found


def method(model=(), **changes):
    return method_of(settings(**changes, **{f"model__{k}": v for k, v in dict(model).items()}))


def on_features(kind, backbone=None, augment=None, **changes):
    """A method whose examples are their own features, with a penalty of 0.25."""
    return kind(
        backbone or (lambda _, x, *rest: Encoding(x, None, 0.25)), settings(**changes), augment
    )


def awkward_params(method, seed=0, dtype=np.float64):
    """Random everywhere, so that no path starts at zero, and with some negative scales."""
    rng = np.random.default_rng(seed)

    def draw(path, leaf):
        if path[-1].key == "scale":
            return rng.uniform(0.5, 1.5, leaf.shape) * rng.choice([-1, 1, 1], leaf.shape)
        return 0.3 * rng.normal(size=leaf.shape)

    params = jax.tree.map_with_path(draw, jax.eval_shape(lambda: method.init(jax.random.key(0), 3)))
    return jax.tree.map(lambda leaf: leaf.astype(dtype), params)


def awkward_episode(seed=0, way=3, shot=2, rows=24, dtype=np.float64):
    """Clouds of unequal sizes, with duplicate points, and with rubbish in the padding."""
    rng = np.random.default_rng(seed)

    def examples():
        points = rng.normal(size=(way * shot, rows, 3)) * rng.uniform(0.3, 1, (way * shot, 1, 3))
        points[:, 3:6] = points[:, :3]
        mask = np.arange(rows) < rng.integers(8, rows + 1, (way * shot, 1))
        points[~mask] = 100.0
        return Examples(Clouds(points.astype(dtype), mask), np.repeat(np.arange(way), shot))

    return Episode(examples(), examples())


def relative_error(tree, expected):
    found, wanted = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(t)]) for t in (tree, expected)
    )
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
