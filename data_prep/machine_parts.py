"""Synthetic machine parts in millimetres, and tasks made of their scans."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from data_prep import atomic
from data_prep.camera import frame, scan
from data_prep.errors import UserError
from data_prep.primitives import Part, around, box, cylinder, join, lathe


def machine_parts() -> dict[str, Part]:
    """Gives five parts, each about 50 mm long, so that size does not tell them apart."""
    hub = lathe([6, 25, 25, 11, 11, 6, 6], [0, 0, 4, 4, 18, 18, 0], sides=32)
    teeth = around(box(6, 4, 8).at(x=22), 16)
    return {
        "bolt": join([cylinder(11, 8, sides=6), cylinder(6, 42, sides=24).at(z=8)]),
        "bracket": join([box(44, 28, 3), box(3, 28, 27).at(x=20.5, z=3)]),
        "flange": hub,
        "gear": join([lathe([4, 20, 20, 4, 4], [0, 0, 8, 8, 0], sides=32), teeth]),
        "nut": lathe([14, 25, 25, 14, 14], [0, 0, 20, 20, 0], sides=6),
    }


def as_stl(part: Part) -> bytes:
    facets = np.zeros(
        len(part.triangles), [("normal", "<f4", 3), ("xyz", "<f4", (3, 3)), ("", "<u2")]
    )
    facets["xyz"] = part.vertices[part.triangles]
    return bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes()


def task(
    parts: Mapping[str, Part], scans: int, folder: Path, seed: int = 0
) -> tuple[list[Path], list[np.ndarray], list[str]]:
    """Gives an STL file of each part, so many scans of each, and the scans' labels."""
    rng, labels = np.random.default_rng(seed), [name for name in parts for _ in range(scans)]
    files = [folder / f"{name}.stl" for name in parts]
    for path, part in zip(files, parts.values(), strict=True):
        path.write_bytes(as_stl(part))
    return files, [scan(parts[name], rng) for name in labels], labels


def in_three_sizes(part: Part) -> dict[str, Part]:
    return {f"{scale:.0%}": part.scaled(scale, scale, scale) for scale in (1, 1.2, 1.44)}


def on_a_table() -> tuple[np.ndarray, list[tuple[str, Part]]]:
    """Gives a depth camera's frame of some parts, and those parts with their names."""
    parts = _at_rest()
    places = [
        (-100, 30, 25),
        (-5, 55, 60),
        (85, 45, 0),
        (-65, -45, 0),
        (15, -25, 10),
        (85, -45, -50),
    ]
    laid = [
        (name, parts[name].turned("z", heading).at(x, y, -parts[name].vertices[:, 2].min()))
        for name, (x, y, heading) in zip([*parts, "bolt"], places, strict=True)
    ]
    table = box(330, 240, 5).at(z=-5)
    return frame([table, *(part for _, part in laid)], (0, -250, 280), 0.1, width=400)[0], laid


def _at_rest() -> dict[str, Part]:
    parts = machine_parts()
    return parts | {"bolt": parts["bolt"].turned("y", 95)}


def write_samples(folder: Path) -> None:
    """Writes examples/, scans/, cad/ and table.npy. It replaces no file that differs."""
    rng, clouds = np.random.default_rng(0), {}
    for name, part in _at_rest().items():
        for stem in (*(f"examples/{name}/{name}_{n}" for n in "123"), f"scans/{name}"):
            clouds[f"{stem}.npy"] = scan(part, rng, upright=True)
    contents = {f"cad/{name}.stl": as_stl(part) for name, part in machine_parts().items()}
    for name, cloud in (clouds | {"table.npy": on_a_table()[0]}).items():
        np.save(stream := io.BytesIO(), cloud.astype(np.float32))
        contents[name] = stream.getvalue()
    for name, content in contents.items():
        if (path := folder / name).exists() and path.read_bytes() != content:
            raise UserError(f"{path} exists, and is left as it is. Name another folder with --out.")
    for name, content in contents.items():
        with atomic.replacing(folder / name) as target:
            target.write(content)
