"""Few-shot point-cloud classification with a PointNet meta-trained by MAML."""

from typing import TYPE_CHECKING, Any

from data_prep.errors import UserError

if TYPE_CHECKING:
    from maml_pointnet.prediction.classifier import FewShotClassifier
    from maml_pointnet.scenes.objects import find_objects

__all__ = ["FewShotClassifier", "UserError", "find_objects"]


def __getattr__(name: str) -> Any:
    # On first use, so that the commands can parse flags and set JAX up before it is imported.
    if name == "FewShotClassifier":
        from maml_pointnet.prediction.classifier import FewShotClassifier

        return FewShotClassifier
    if name == "find_objects":
        from maml_pointnet.scenes.objects import find_objects

        return find_objects
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
