"""An ordinary classifier of the training classes, with a focal loss (Lin et al., 2017)."""

from jaxtyping import PRNGKeyArray

from maml_pointnet.methods.embedding import Embedding, Features
from maml_pointnet.methods.interface import Examples, Logits, Loss, Output, Stage
from maml_pointnet.methods.protonet import Linear, Prototypes
from maml_pointnet.models.backbone import Clouds, Params, apply_head


class Supervised(Embedding):
    """Trains on batches. Given a support set of other classes, it compares with their means."""

    title = "supervised"
    protocol = "classes"

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        return super().init(key, classes) | {"head": self.backbone.zero_head(classes)}

    def stages(self) -> list[Stage]:
        (stage,) = super().stages()
        return [stage._replace(batch=self.settings.batch, weighting=self.settings.class_weights)]

    def loss(self, params: Params, batch: Examples, key: PRNGKeyArray) -> Loss:
        features, _, penalty = self.backbone(params["backbone"], batch.inputs, None, key)
        output = Output(apply_head(params["head"], features), penalty=penalty)
        return output.loss(batch, self.settings.smoothing, self.settings.focus)

    def classify(self, params: Params, clouds: Clouds) -> Logits:
        return apply_head(params["head"], self.features(params, clouds))

    def adapt(self, params: Params, support: Examples) -> Linear:
        return Prototypes.of(support, self.way).nearest()

    def predict(self, params: Params, adapted: Linear, queries: Features) -> Logits:
        return 10 * adapted(queries)


METHOD = Supervised
