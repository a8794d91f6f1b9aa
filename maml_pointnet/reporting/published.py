"""The figures of the paper and of the tutorial, in per cent. Neither gives intervals."""

from maml_pointnet.evaluation.suite import CELLS, TRANSFER_CELLS

# Puri, Zakhor and Puri, Table 2.
MAML = {
    part: dict(zip(CELLS, figures, strict=True))
    for part, figures in {
        "test": (88.7, 87.3, 90.1, 89.6, 88.4, 68.1, 76.4, 88.9, 77.8, 73.2),
        "validation": (91.7, 87.5, 91.7, 91.7, 91.7, 65.0, 77.5, 87.5, 75.0, 75.0),
    }.items()
}
SIAMESE = 83.7
BUDGET = {"steps": "400,000", "points": "2,500", "hardware": "an NVIDIA 2060 Super"}

# Its Table 1, by protocol.
TRANSFER = {
    protocol: {name: dict(zip(TRANSFER_CELLS, row, strict=True)) for name, row in rows.items()}
    for protocol, rows in {
        "one_support": {"MAML": (78.9, 78.7, 74.0), "from scratch": (34.4, 35.3, 21.3)},
        "random": {"MAML": (81.1, 76.0, 72.7), "from scratch": (35.6, 34.0, 19.3)},
    }.items()
}

# PointNet's is as the paper quotes it. The tutorial says "around 85%".
SUPERVISED = {
    "PointNet": (89.2, "ModelNet40"),
    "the tutorial, roughly": (85.0, "ShapeNet-Part, 16 classes"),
}
