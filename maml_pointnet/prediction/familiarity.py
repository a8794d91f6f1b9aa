"""How well a scan fits the known classes, beside how well their own examples do."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from data_prep.errors import UserError
from maml_pointnet.prediction.labels import in_turns

Probe = Callable[[int, int], np.ndarray]  # (example, view) to its affinities, [examples, views]

_MOST_PROBES = 1000  # each meets every example, so a limit keeps the time linear
_SIMULATED = 0.88  # a mesh's simulated views are more alike than it and a scan are
_NORMAL = NormalDist()


class Familiarity:
    """Ranks a scan's cosine to the nearest class mean among the examples' own, each left out.

    A new member of a known class is then about equally likely to take any rank, whatever the
    objects are, while a stranger sinks below them all. The cosine is taken under the method's
    affinity. `views` says how many simulated scans of each example can stand in for new members,
    and a class whose examples vary is held to less, by `leniency`.
    """

    def __init__(
        self, labels: np.ndarray, views: np.ndarray, probe: Probe, leniency: float
    ) -> None:
        self._labels, sizes = labels, np.bincount(labels)
        rows = in_turns(labels)[: max(_MOST_PROBES, len(sizes))]
        wholes = np.array([self._sums(probe(row, 0).max(1), row) for row in rows])
        with_class = wholes[np.arange(len(rows)), labels[rows]]
        squares = sizes * np.bincount(labels[rows], with_class) / np.bincount(labels[rows])
        self._norms = np.sqrt(squares.clip(1e-12))

        own, cosines, outlooks = [], [], []
        for row, whole, shared in zip(rows, wholes, with_class, strict=True):
            label, count = labels[row], min(views[row], max(1, _MOST_PROBES // 4 // len(rows)))
            without = np.sqrt(max(squares[label] - 2 * shared + whole[-1], 1e-12))
            for view in 1 + np.arange(count) * views[row] // max(count, 1) if count else [0]:
                affinities = probe(row, view) if view else None
                sums = whole if affinities is None else self._sums(affinities.max(1), row)
                cosine, outlook = np.tile(sums[:-1] / self._norms, (2, 1))
                if (size := sizes[label]) > 1:
                    cosine[label] = (others := sums[label] - sums[-1]) / without
                    refilled = others * size / (size - 1) / self._norms[label]
                    outlook[label] = (cosine[label] + refilled) / 2
                elif affinities is not None:  # a lone mesh's other views vouch for this one
                    twin = np.delete(affinities[row], view).max()
                    cosine[label] = outlook[label] = _SIMULATED * twin
                else:
                    continue
                own.append(label)
                cosines.append(cosine)
                outlooks.append(outlook)

        tested, found = np.array(own, int), np.reshape([cosines, outlooks], (2, -1, len(sizes)))
        typical = found[0, np.arange(len(tested)), tested]
        counts, totals = (np.bincount(tested, w, len(sizes)) for w in (None, typical))
        overall = typical.mean() if own else 0
        self._bars = leniency * np.where(counts, totals / counts.clip(1), overall)
        # Left out, an example meets a class that is one short, and scores less than a new member.
        # Scaled up for that, it scores more, as it is still in the bars. The outlooks lie midway.
        self._references, self._outlooks = np.sort((found - self._bars).max(2))

    def fit(self, affinities: np.ndarray) -> float:
        """Scores a scan by its affinity to each example. Only the order of scores has a meaning."""
        return float((np.bincount(self._labels, affinities) / self._norms - self._bars).max())

    def share(self, fit: float) -> float:
        """Gives the share of the examples that fit worse, or NaN if none can be left out."""
        count = len(self._references)
        return float(np.searchsorted(self._references, fit) / count) if count else np.nan

    def threshold(self, rate: float) -> float:
        """Gives the fit that about `rate` of new members fall below."""
        if (count := len(self._references)) < 2:
            raise UserError(
                "to tell unknown objects, some class needs two examples, or one that is a mesh. "
                "Add examples, or leave `unknown` out."
            )
        # A new member falls below the kth of n with chance k / (n + 1). The tails are a normal's.
        places = [_NORMAL.inv_cdf(rank / (count + 1)) for rank in range(1, count + 1)]
        place, spread = _NORMAL.inv_cdf(rate), self._outlooks.std(ddof=1)
        beyond = place - np.clip(place, places[0], places[-1])
        return float(np.interp(place, places, self._outlooks) + spread * beyond)

    def _sums(self, affinities: np.ndarray, row: int) -> np.ndarray:
        """Gives the sum for each class, and then the affinity to one example."""
        return np.r_[np.bincount(self._labels, affinities), affinities[row]]
