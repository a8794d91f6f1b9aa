"""Measures the objects found in real frames.

    python -m benchmarks.scenes --tabletop=Tabletop/ --street=Street/

docs/scenes.md describes the two folders.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from absl import flags
from scipy.spatial.transform import Rotation

from data_prep.errors import run_command
from maml_pointnet import FewShotClassifier, find_objects
from maml_pointnet.runtime.tables import print_header, print_row

FLAGS = flags.FLAGS
Finder = Callable[[np.ndarray], np.ndarray]

_UNSEEN = ("test47", "test51", "test55", "test59", "test63")  # no setting was chosen on these
_FIRST_CYLINDER = 34
_BOXED = ("car", "cyclist", "pedestrian")
_MARGIN = 0.25  # metres, as KITTI's boxes cut through their objects' own returns


def overlaps(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Gives the IoU of each found object with each true one. Both are numbered from 0, or -1."""
    shared = np.zeros((found.max() + 2, true.max() + 2))
    np.add.at(shared, (found + 1, true + 1), 1)
    union = shared.sum(0) + shared.sum(1, keepdims=True) - shared
    return (shared / union.clip(1))[1:, 1:][:, shared.sum(0)[1:] > 0]


def tabletop(folder: Path) -> None:
    frames = {p.stem: np.load(p) for p in sorted(folder.glob("*.npy")) if "_" not in p.stem}
    learn = [name for name in frames if name.startswith("learn")]
    labels = ["box" if int(name[5:]) < _FIRST_CYLINDER else "cylinder" for name in learn]
    classifier = FewShotClassifier(support_scene="yes").fit([frames[n] for n in learn], labels)
    finders: dict[str, Finder] = {
        "find_objects": find_objects,
        "in millimetres, shuffled": _shuffled,
        "turned and moved, so that the origin is not the sensor": _moved,
        "interpolated to 640×480": lambda frame: find_objects(_doubled(frame))[::2, ::2],
        "touching=False": lambda frame: find_objects(frame, touching=False),
        "predict --scene, taught by the learn frames": lambda f: (
            classifier.predict_scene(f).numbers
        ),
    }
    groups = {"all frames": list(frames), "test": frames.keys() - learn, "unseen": _UNSEEN}
    print_header("F1 (right / found / true)", *groups)
    for title, find in finders.items():
        counts = {}
        for name, frame in frames.items():
            seen, true = frame.any(-1), np.load(folder / f"{name}_objects.npy").astype(int)
            iou = overlaps(find(frame)[seen], true[seen].clip(1) - 2)
            counts[name] = np.array([(iou > 0.5).sum(), *iou.shape])
        totals = (np.sum([counts[name] for name in names], 0) for names in groups.values())
        print_row(title, *(f"{200 * a / (b + c):.1f} ({a} / {b} / {c})" for a, b, c in totals))

    print_header("seconds a test frame, at 640×480", "median", "most")
    full = [_doubled(frames[name]) for name in groups["test"]]
    for title, call in (
        ("find_objects", find_objects),
        ("predict_scene", classifier.predict_scene),
    ):
        times = [*_timed(call, full)]
        print_row(title, f"{np.median(times):.2f}", f"{max(times):.2f}")


def street(folder: Path) -> None:
    """Any examples are cut-out scans, in the folders car, cyclist and pedestrian."""
    classifier = FewShotClassifier(unknown=0.1)
    if FLAGS.examples:
        paths = [p for kind in _BOXED for p in sorted(Path(FLAGS.examples, kind).iterdir())]
        classifier.fit(paths, [path.parent.name for path in paths])
    print_header("boxed object", "points", "found as", "IoU", "likeliest class", "with unknown=0.1")
    for path in sorted(folder.glob("*.bin")):
        points = np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]
        labelled = FLAGS.examples and classifier.predict_scene(points)
        found = labelled.numbers if labelled else find_objects(points)
        for kind, inside in _boxes(path, points):
            best = (iou := overlaps(found, inside - 1)[:, 0]).argmax()
            labels = ["", ""]
            if labelled:
                answer = labelled.objects[best].answer
                labels = [classifier.classes_[answer.probabilities.argmax()], answer.label]
            print_row(kind, str(inside.sum()), f"{best} of {len(iou)}", f"{iou[best]:.2f}", *labels)


def _boxes(path: Path, points: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each of KITTI's labels, and which points are in its box and clear of the road."""
    lines = path.with_name(f"{path.stem}_calib.txt").read_text().splitlines()
    table = {key: np.array(values, float) for key, *values in map(str.split, filter(None, lines))}
    to_camera = table["R0_rect:"].reshape(3, 3) @ table["Tr_velo_to_cam:"].reshape(3, 4)
    seen = points @ to_camera[:, :3].T + to_camera[:, 3]
    for line in path.with_name(f"{path.stem}_label.txt").read_text().splitlines():
        if (kind := line.split()[0]) != "DontCare":
            height, width, length, *foot, heading = map(float, line.split()[8:15])
            along, down, across = Rotation.from_euler("y", -heading).apply(seen - foot).T
            inside = (abs(along) < length / 2 + _MARGIN) & (abs(across) < width / 2 + _MARGIN)
            yield kind, inside & (down < -0.1) & (down > -height - _MARGIN)


def _shuffled(frame: np.ndarray) -> np.ndarray:
    order = np.random.default_rng(0).permutation(frame.size // 3)
    found = find_objects(1000 * frame.reshape(-1, 3)[order])
    return found[np.argsort(order)].reshape(frame.shape[:2])


def _moved(frame: np.ndarray) -> np.ndarray:
    moved = frame @ Rotation.random(rng=0).as_matrix() + [3, -2, 5]
    return find_objects(np.where(frame.any(-1, keepdims=True), moved, np.nan))


def _doubled(frame: np.ndarray) -> np.ndarray:
    """Interpolates a frame of half resolution to the Kinect's own, except across an edge."""
    frame = np.where(frame.any(-1, keepdims=True), frame, np.nan)
    for _ in range(2):
        step = np.roll(frame, -1, axis=0) - frame
        between = frame + np.where(abs(step[..., 2:]) < 0.02, step / 2, np.nan)
        frame = np.stack([frame, between], 1).reshape(-1, *frame.shape[1:]).swapaxes(0, 1)
    return frame


def _timed(call: Callable[[np.ndarray], object], frames: list[np.ndarray]) -> Iterator[float]:
    for frame in frames:
        start = time.perf_counter()
        call(frame)
        yield time.perf_counter() - start


def main() -> None:
    for name, table in (("tabletop", tabletop), ("street", street)):
        if folder := FLAGS[name].value:
            table(Path(folder))


if __name__ == "__main__":
    flags.DEFINE_string("tabletop", None, "A folder of Kinect frames and their labels.")
    flags.DEFINE_string("street", None, "A folder of KITTI frames, calibrations and labels.")
    flags.DEFINE_string("examples", None, "Scans by class, from which to label the street.")
    run_command(main)
