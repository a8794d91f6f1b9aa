"""Reads the shapes that a layout found, on all cores, and streams them into the store."""

import collections
import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from data_prep import clouds, parallel, store
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.sampling import Sampling


class Input(Protocol):
    """A picklable piece of work, usually one file."""

    def read(self, sampling: Sampling) -> list[store.Shape]: ...


@dataclasses.dataclass(frozen=True, slots=True)
class ShapeFile:
    file: File
    class_name: str
    id: str
    official_split: str = ""

    def read(self, sampling: Sampling) -> list[store.Shape]:
        points, radius, is_mesh = clouds.read(self.file, sampling)
        return [store.Shape(points, self.class_name, self.id, self.official_split, radius, is_mesh)]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a data set's module found in a source."""

    inputs: Sequence[Input]
    up: str | None  # None leaves it to each file's format
    faults: Sequence[str] = ()  # bad input that shows without reading, such as an empty class
    as_found: bool = False  # keep sizes and which shapes are meshes, as the benchmarks do not


def prepare(
    layout: Layout,
    out: Path,
    *,
    source: str,
    method: str = "area",
    seed: int = 0,
    columns: str | None = None,
    workers: int = 1,
    skip_bad: bool = False,
    synthetic: bool = False,
) -> collections.Counter[str]:
    """Writes `out`, the same for any number of workers, and counts the shapes of each class."""
    read = functools.partial(_read, sampling=Sampling(layout.up, method, seed, columns))
    counts: collections.Counter[str] = collections.Counter()
    faults = list(layout.faults)

    def good_shapes(results: Iterable[list[store.Shape] | str]) -> Iterator[store.Shape]:
        for result in tqdm(
            results,
            "Preparing",
            len(layout.inputs),
            unit="file",
            leave=False,
            mininterval=0.1 if sys.stderr.isatty() else 10,
        ):
            if isinstance(result, str):
                faults.append(result)
            else:
                counts.update(shape.class_name for shape in result)
                yield from result if layout.as_found else map(_points_alone, result)
        _report(faults, skip_bad)

    with contextlib.closing(parallel.ordered_map(read, layout.inputs, workers)) as results:
        shapes = _noting_copies(good_shapes(results))
        store.write(out, shapes, source=source, synthetic=synthetic, sampling=method, seed=seed)
    return counts


def _read(item: Input, sampling: Sampling) -> list[store.Shape] | str:
    try:
        return item.read(sampling)
    except UserError as error:
        return str(error)


def _points_alone(shape: store.Shape) -> store.Shape:
    return dataclasses.replace(shape, radius=0.0, is_mesh=False)


def _report(faults: list[str], skip_bad: bool) -> None:
    if not faults:
        return
    listing = f"{len(faults)} bad input{'s' * (len(faults) > 1)}:\n  " + "\n  ".join(faults)
    if not skip_bad:
        raise UserError(
            f"{listing}\nNothing was written. Mend or remove these, or pass --skip_bad to leave "
            "them out."
        )
    print(f"Left out {listing}", file=sys.stderr)


def _noting_copies(shapes: Iterable[store.Shape]) -> Iterator[store.Shape]:
    """Points out equal shapes under different names. Episodes use only the first of them."""
    first_ids: dict[tuple, str] = {}
    copies = []
    for shape in shapes:
        keys = store.copy_keys(shape.points, shape.class_name, shape.radius)
        firsts = {first_ids.setdefault(key, shape.id) for key in keys} - {shape.id}
        if firsts:
            copies.append(f"{shape.id} = {min(firsts)}")
        yield shape
    if copies:
        examples = ", ".join(copies[:3])
        print(f"Note: {len(copies)} shapes equal another, such as {examples}.", file=sys.stderr)
