"""The peer: the same network and method in plain PyTorch, with the same parameter names."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

Params = dict[str, Tensor]
Statistics = dict[str, tuple[Tensor, Tensor]]


class Task(NamedTuple):
    support: Tensor  # [clouds, points, 3], without padding, so the peer pays for no mask
    support_labels: Tensor
    query: Tensor
    query_labels: Tensor


class TorchMaml(NamedTuple):
    inner_steps: int
    inner_lr: float
    tnet_gain: float
    orthogonality: float

    def pointnet(self, params: Params, x: Tensor, statistics: Statistics) -> tuple[Tensor, Tensor]:
        """Logits and penalty. Fills in `statistics` where it lacks."""

        def layer(name: str, x: Tensor) -> Tensor:
            z = linear(x, params[f"{name}/kernel"])
            if name not in statistics:
                # Faster on a CPU than batch_norm or var_mean, under a second derivative.
                rows = z.flatten(0, -2)
                mean = rows.mean(0)
                statistics[name] = mean, (rows * rows).mean(0) - mean * mean
            mean, variance = statistics[name]
            gain = params[f"{name}/scale"] * torch.rsqrt(variance + 1e-5)
            return torch.addcmul(params[f"{name}/bias"] - mean * gain, z, gain)

        def encoder(name: str, x: Tensor) -> Tensor:
            x = layer(f"{name}/point_1", layer(f"{name}/point_0", x).relu()).relu()
            x = layer(f"{name}/pooled", x).max(1).values.relu()
            return layer(f"{name}/cloud_1", layer(f"{name}/cloud_0", x).relu()).relu()

        def dense(name: str, x: Tensor) -> Tensor:
            return x @ params[f"{name}/kernel"] + params[f"{name}/bias"]

        def identity(x: Tensor) -> Tensor:
            return torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)

        def tnet(name: str, x: Tensor) -> Tensor:
            offset = dense(f"{name}/offset", encoder(f"{name}/encoder", x))
            return identity(x) + self.tnet_gain * offset.unflatten(1, (x.shape[-1], -1))

        x = x @ tnet("input_tnet", x)
        x = layer("stem_1", layer("stem_0", x).relu()).relu()
        transform = tnet("feature_tnet", x)
        penalty = (identity(x) - transform @ transform.mT).square().sum((1, 2)).mean()
        return dense("logits", encoder("encoder", x @ transform)), self.orthogonality * penalty

    def adapt(self, params: Params, task: Task, how: str) -> tuple[Params, Statistics]:
        """`how` is "func" for torch.func, or autograd's order: "first" or "second"."""

        def support_loss(params: Params) -> tuple[Tensor, Statistics]:
            statistics: Statistics = {}
            logits, penalty = self.pointnet(params, task.support, statistics)
            return cross_entropy(logits, task.support_labels) + penalty, statistics

        for _ in range(self.inner_steps):
            if how == "func":
                grads, statistics = torch.func.grad(support_loss, has_aux=True)(params)
            else:
                loss, statistics = support_loss(params)
                leaves = torch.autograd.grad(loss, [*params.values()], create_graph=how == "second")
                grads = dict(zip(params, leaves, strict=True))
            params = {name: params[name].add(grads[name], alpha=-self.inner_lr) for name in params}
        return params, statistics

    def loss(self, params: Params, task: Task, how: str) -> Tensor:
        fast, statistics = self.adapt(params, task, how)
        logits, penalty = self.pointnet(fast, task.query, statistics)
        return cross_entropy(logits, task.query_labels) + penalty

    def classify(self, params: Params, task: Task) -> Tensor:
        fast, statistics = self.adapt(params, task, "first")
        with torch.no_grad():
            return self.pointnet(fast, task.query, statistics)[0]


def initial_params(classes: int) -> Params:
    params: Params = {}

    def layer(name: str, inputs: int, outputs: int) -> None:
        params[f"{name}/kernel"] = torch.randn(outputs, inputs) / inputs**0.5
        params[f"{name}/scale"], params[f"{name}/bias"] = torch.ones(outputs), torch.zeros(outputs)

    layer("stem_0", 3, 64)
    layer("stem_1", 64, 64)
    parts = [("input_tnet/", 3, "offset", 9), ("feature_tnet/", 64, "offset", 4096)]
    for prefix, width, last, outputs in [*parts, ("", 64, "logits", classes)]:
        widths = (width, 64, 128, 1024, 512, 256)
        for index, name in enumerate(("point_0", "point_1", "pooled", "cloud_0", "cloud_1")):
            layer(f"{prefix}encoder/{name}", *widths[index : index + 2])
        params[f"{prefix}{last}/kernel"] = torch.zeros(256, outputs)
        params[f"{prefix}{last}/bias"] = torch.zeros(outputs)
    return params
