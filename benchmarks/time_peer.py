"""Times the PyTorch peer in a process of its own: MODE CASE SECONDS. Prints JSON."""

import functools
import json
import os
import resource
import sys
from collections.abc import Callable

import torch

from benchmarks.case import Case, median_seconds
from benchmarks.torch_maml import Params, Task, TorchMaml, initial_params
from maml_pointnet.config import defaults

CONFIG = defaults()
GPU = torch.cuda.is_available()


def measure(mode: str, case: Case, budget: float) -> float:
    """Seconds for a meta-batch, or in the mode "evaluate" for an episode."""
    torch.set_default_device("cuda" if GPU else "cpu")
    torch.set_float32_matmul_precision("highest")  # full float32, as ours is
    maml = TorchMaml(
        case.inner_steps, CONFIG.inner_lr, CONFIG.model.tnet_gain, CONFIG.model.orthogonality
    )
    params = {name: value.requires_grad_() for name, value in initial_params(case.n_way).items()}
    labels = torch.arange(case.n_way).repeat(CONFIG.meta_batch, case.k_shot)
    support, query = torch.randn(2, *labels.shape, case.num_points, 3)
    batch = Task(support, labels, query, labels)
    tasks = [Task(*parts) for parts in zip(*batch, strict=True)]

    def evaluate() -> None:
        maml.classify(params, tasks[0]).argmax(-1).cpu()

    def autograd() -> None:
        for task in tasks:
            maml.loss(params, task, "second").backward()

    work: Callable[[], None] = evaluate
    if mode != "evaluate":
        backward = autograd if mode == "autograd" else _functional(maml, params, batch, tasks, mode)
        work = _stepping(params, backward)
    for _ in range(3 if GPU else 1):
        work()
    return median_seconds(work, budget)


def _functional(
    maml: TorchMaml, params: Params, batch: Task, tasks: list[Task], mode: str
) -> Callable[[], None]:
    """torch.func over all tasks at once on a GPU, and on a CPU over one at a time."""
    loss = functools.partial(maml.loss, how="func")
    gradient = torch.func.grad(
        (lambda params, batch: torch.vmap(loss, (None, 0))(params, batch).sum()) if GPU else loss
    )
    if mode == "compile":
        gradient = torch.compile(gradient, mode="reduce-overhead" if GPU else None)

    def backward() -> None:
        for part in [batch] if GPU else tasks:
            grads = gradient({name: value.detach() for name, value in params.items()}, part)
            for name, value in params.items():
                value.grad = grads[name] if value.grad is None else value.grad + grads[name]

    return backward


def _stepping(params: Params, backward: Callable[[], object]) -> Callable[[], None]:
    optimizer = torch.optim.Adam(params.values(), CONFIG.meta_lr, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        backward()
        torch.nn.utils.clip_grad_norm_(params.values(), CONFIG.clip_norm * CONFIG.meta_batch)
        optimizer.step()
        if GPU:
            torch.cuda.synchronize()

    return step


def main(mode: str, case: str, budget: str) -> None:
    if not GPU:
        # A refused allocation, rather than the system's choice of a process to kill.
        limit = int(0.95 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        seconds = measure(mode, Case(**json.loads(case)), float(budget))
    except RuntimeError as error:
        if "memory" not in str(error):
            raise
        sys.exit("out of memory")
    device_bytes = torch.cuda.max_memory_allocated() if GPU else None
    print(json.dumps({"seconds": seconds, "gpu": GPU, "device_bytes": device_bytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
