"""What the benchmark measures, most important first. Each section yields rows of the table."""

import functools
import importlib.util
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import predict, processes
from benchmarks.case import Case
from maml_pointnet.config import defaults

SECTIONS = (
    "check",
    "step",
    "evaluate",
    "waits",
    "prepare",
    "sizes",
    "predict",
    "large",
    "variants",
    "against",
)
_TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "16000000000"}
_PAPER = Case()

Figures = dict[str, Any]


class Row(NamedTuple):
    what: str
    ours: str
    peer: str = ""
    ratio: str = ""


class Suite:
    def __init__(
        self, seconds: float, deadline: float | None, meshes: Path | None, other: Path | None = None
    ) -> None:
        self._seconds = seconds
        self._deadline = deadline
        self._meshes, self._other = meshes, other
        self._run = functools.cache(self._run_afresh)  # sections share their figures

    def check(self) -> Iterator[Row]:
        """Both sides compute the same meta-gradient."""
        figures = self._run("agreement")
        what = f"meta-gradient's relative difference from PyTorch, float64, {figures['devices']}"
        yield Row(what, f"{figures['error']:.0e}")

    def step(self) -> Iterator[Row]:
        """The paper's step, through the train command."""
        yield self._compare(f"train step, {_PAPER}", self._train(), "autograd", _PAPER)

    def evaluate(self) -> Iterator[Row]:
        ours = self._ours("evaluate", _PAPER)
        what = f"evaluating an episode, {_PAPER} (mean of {ours['episodes']})"
        yield self._compare(what, ours, "evaluate", _PAPER)

    def waits(self) -> Iterator[Row]:
        """Start-up, padding, and the cost of validation and checkpoints."""
        config, step = defaults(), self._train()["seconds"]
        again = self._run("time_train", 0, _PAPER.num_points)
        yield Row("train, start to first step, second launch", _time(again["start_seconds"]))
        yield Row("train step, second launch", _cost(again))
        padded = self._run("time_train", self._seconds, 1024)
        yield Row("train step, 1,024-point clouds stored in 2,500 rows", _cost(padded))

        episode = self._ours("evaluate", _PAPER)["seconds"]
        save = self._ours("save", _PAPER)["seconds"]
        validation = config.evaluation.validation_episodes * episode + save
        extra = validation / config.eval_every + save / config.checkpoint_every
        what = f"validation and checkpoints ({_time(save)} each), share of a default run"
        yield Row(what, f"{extra / (step + extra):.1%}")

    def prepare(self) -> Iterator[Row]:
        if not importlib.util.find_spec("trimesh"):
            yield Row("reading meshes", "left out, as its peer trimesh is not installed")
            return
        from benchmarks import prepare

        figures = prepare.measure(self._meshes)
        yield Row(
            "reading and sampling {files} {meshes} OFF meshes, beside trimesh".format(**figures),
            _time(figures["seconds"]),
            _time(figures["trimesh_seconds"]),
            f"{figures['speedup']:.1f}",
        )
        yield Row(
            "preparation's peak memory at {:,} and {:,} files".format(*figures["memory_files"]),
            "{:.0f} MB and {:.0f} MB".format(*figures["peak_megabytes"]),
        )

    def predict(self) -> Iterator[Row]:
        timings = predict.measure(self._deadline)
        others = self._other and predict.measure(self._deadline, self._other)
        titles = {
            "first": "one query, first launch",
            "one": "one query, second launch",
            "large": f"one binary PLY of {predict.LARGE_POINTS:,} points",
        }
        titles |= {str(count): f"{count:,} queries" for count in predict.MANY}
        for name, title in titles.items():
            row = Row(f"predict, {title}", _cost(timings[name]._asdict()))
            if others:
                ratio = f"{others[name].seconds / timings[name].seconds:.2f}"
                row = row._replace(peer=f"--against: {_cost(others[name]._asdict())}", ratio=ratio)
            yield row

    def sizes(self) -> Iterator[Row]:
        return self._steps(Case(num_points=256), Case(num_points=1024), Case(k_shot=1))

    def large(self) -> Iterator[Row]:
        return self._steps(
            Case(num_points=10_000),
            Case(5, 7),
            Case(10, 5),
            Case(inner_steps=5),
            Case(5, 7, inner_steps=5),
        )

    def variants(self) -> Iterator[Row]:
        """The other ways to write the peer."""
        for mode, name in (("func", "torch.func"), ("compile", "torch.compile")):
            yield self._compare(f"train step, peer on {name}", self._train(), mode, _PAPER)

    def against(self) -> Iterator[Row]:
        """Another checkout, in turns with this one, as a machine's speed wanders."""
        cases = ("step", _PAPER), ("step", Case(num_points=256)), ("evaluate", _PAPER)
        for mode, case in cases if self._other else ():
            timed = functools.partial(
                self._run_afresh, "time_step", mode, case.to_json(), self._seconds
            )
            turns = [timed(source=source) for source in (None, self._other) * 2]
            ours, other = (min(turns[n::2], key=lambda turn: turn["seconds"]) for n in (0, 1))
            ratio = f"{other['seconds'] / ours['seconds']:.2f}"
            yield Row(f"{mode}, {case}", _cost(ours), f"--against: {_cost(other)}", ratio)

    def _steps(self, *cases: Case) -> Iterator[Row]:
        for case in cases:
            yield self._compare(f"step, {case}", self._ours("step", case), "autograd", case)

    def _train(self) -> Figures:
        figures = self._run("time_train", self._seconds, _PAPER.num_points)
        # Only a process itself can tell how much of a GPU's memory it takes.
        if self._ours("save", _PAPER)["gpu"]:
            return figures | {"device_bytes": self._ours("step", _PAPER)["device_bytes"]}
        return figures

    def _ours(self, mode: str, case: Case) -> Figures:
        return self._run("time_step", mode, case.to_json(), self._seconds)

    def _compare(self, what: str, ours: Figures, mode: str, case: Case) -> Row:
        # The headline rests on this one, so the peer gets several steps.
        seconds = self._seconds * (4 if (mode, case) == ("autograd", _PAPER) else 1)
        try:
            peer = self._run("time_peer", mode, case.to_json(), seconds)
        except processes.Failed as failure:
            if not str(failure).endswith(("of memory", "out of time")):
                raise
            return Row(what, _cost(ours), str(failure))
        if peer["gpu"] != self._ours("save", _PAPER)["gpu"]:
            raise processes.Failed("only one of JAX and PyTorch can use the GPU")
        return Row(what, _cost(ours), _cost(peer), f"{peer['seconds'] / ours['seconds']:.1f}")

    def _run_afresh(self, module: str, *arguments: object, source: Path | None = None) -> Figures:
        return processes.run(
            f"benchmarks.{module}",
            *arguments,
            env=_TUNED_ALLOCATOR if module == "time_peer" else None,
            timeout=self._deadline and self._deadline - time.monotonic(),
            source=source,
        ).figures()


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def _cost(figures: Figures) -> str:
    device = figures.get("device_bytes")
    memory = (
        f"{device / 1e9:.2f} GB on the GPU" if device else f"{figures['peak_bytes'] / 1e9:.2f} GB"
    )
    return f"{_time(figures['seconds'])}, {memory}"
