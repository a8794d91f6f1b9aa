"""How well `unknown` tells strangers from the known classes, and `search` finds its matches."""

import tempfile
from pathlib import Path

import jax
import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.real_scans import Sets
from benchmarks.subjects import SHAPENET, Subject, on_all_of
from data_prep import machine_parts
from maml_pointnet import FewShotClassifier
from maml_pointnet.evaluation.predictor import predictor_of
from maml_pointnet.prediction.reading import or_raise
from maml_pointnet.prediction.support import SupportSet
from maml_pointnet.runs.model import Model
from maml_pointnet.runtime import devices
from maml_pointnet.runtime.tables import print_header, print_row

_EPISODES, _QUERIES = 200, 5
_RATES = (0.05, 0.1, 0.25)


def unknown(model: Model, sets: Sets) -> None:
    rates = (f"unknown={rate}: members lost / strangers caught" for rate in _RATES)
    print_header("", "area under the ROC curve", *rates)
    found = {path.stem: _episodes(on_all_of(path, model), 5, 5) for path in sets}
    found["mean of those"] = np.mean(list(found.values()), axis=0)
    for cell in ((5, 5), (3, 3), (2, 2)):
        found["ShapeNet, {}×{}".format(*cell)] = _episodes(on_all_of(SHAPENET, model), *cell)
    for name, (area, *shares) in found.items():
        pairs = (f"{a:.1f} / {b:.1f}" for a, b in np.reshape(shares, (-1, 2)))
        print_row(name, f"{area:.1f}", *pairs)
    print_row("four machine parts, one STL each", *_parts(model))


def search(model: Model, sets: Sets) -> None:
    print_header("the best other match has the same class", *(p.stem for p in (*sets, SHAPENET)))
    similarity, shares = predictor_of(model.method).similarity, []
    for path in (*sets, SHAPENET):
        inputs, classes = _embedded(on_all_of(path, model))
        inputs = inputs[np.concatenate(classes)]
        labels = np.arange(len(classes)).repeat([len(members) for members in classes])
        found = np.asarray(similarity(model.on_device, inputs, inputs)) - 9 * np.eye(len(labels))
        shares.append(f"{100 * np.mean(labels[found.argmax(1)] == labels):.1f}")
    print_row("search", *shares)


def _embedded(subject: Subject) -> tuple[np.ndarray, list[np.ndarray]]:
    inputs, members, slots = map(np.asarray, devices.copy_to_host(subject.pool)[:3])
    return inputs, [slots[shapes[shapes >= 0]] for shapes in members if shapes[0] >= 0]


def _episodes(subject: Subject, way: int, shot: int) -> np.ndarray:
    """Each episode has one more class than its examples show, or all that the set has."""
    (inputs, classes), rng, found = _embedded(subject), np.random.default_rng(0), []
    classes = [members for members in classes if len(members) >= shot + _QUERIES]
    way = min(way, len(classes) - 1)
    for _ in range(_EPISODES):
        chosen = rng.permutation(len(classes))[: way + 1]
        drawn = inputs[np.array([rng.permutation(classes[c])[: shot + _QUERIES] for c in chosen])]
        labels = np.arange(way, dtype=np.int32).repeat(shot)
        support = SupportSet(subject.model, np.concatenate(drawn[:way, :shot]), labels)
        standard = support.familiarity(is_mesh=False)
        replies = jax.device_get(
            [support.ask(one[None]) for one in np.concatenate(drawn[:, shot:])]
        )
        fits = np.array([standard.fit(support.affinities(reply).max(1)) for reply in replies])
        members, strangers = np.split(fits, [way * _QUERIES])
        limits = map(standard.threshold, _RATES)
        lost = [(part < limit).mean() for limit in limits for part in (members, strangers)]
        found.append([_area(members, strangers), *lost])
    return 100 * np.mean(found, axis=0)


def _parts(model: Model) -> list[str]:
    """Each of the five synthetic parts is the stranger in turn."""
    parts, areas, lost = machine_parts.machine_parts(), [], []
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        files, clouds, labels = machine_parts.task(parts, 30, Path(folder))
        for stranger in parts:
            known = [file for file in files if file.stem != stranger]
            classifier = FewShotClassifier(path).fit(known, [file.stem for file in known])
            fits = np.array([or_raise(answer).fit for answer in classifier.answers(clouds)])
            both = fits[np.array(labels) != stranger], fits[np.array(labels) == stranger]
            limits = map(classifier.support.familiarity(is_mesh=False).threshold, _RATES)
            areas.append(_area(*both))
            lost.append([[(part < limit).mean() for part in both] for limit in limits])
    pairs = (f"{a:.1f} / {b:.1f}" for a, b in 100 * np.mean(lost, axis=0))
    return [f"{100 * np.mean(areas):.1f}", *pairs]


def _area(members: np.ndarray, strangers: np.ndarray) -> float:
    return mannwhitneyu(members, strangers).statistic / (len(members) * len(strangers))
