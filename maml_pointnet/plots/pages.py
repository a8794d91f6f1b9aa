"""What the HTML pages share: each is one offline file, whose clouds the reader can turn."""

import base64
from collections.abc import Callable
from typing import Any

import jinja2
import numpy as np

from data_prep.outputs import Kind, head
from maml_pointnet.plots.gallery import VIEW


def kind(title: str, starts: bytes) -> Kind:
    """A page is known by how its own title starts."""
    return Kind(title, (".html", ".htm"), lambda path: b"<title>" + starts in head(path))


def template(package: Any, **filters: Callable[..., str]) -> jinja2.Template:
    """Loads a package's page_parts/page.html, which can include this package's parts too."""
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, autoescape=True)
    loaders = [jinja2.PackageLoader(name, "page_parts") for name in (package, __package__)]
    environment.loader, environment.undefined = jinja2.ChoiceLoader(loaders), jinja2.StrictUndefined
    environment.filters.update(filters)
    view = {"heading": np.arctan2(-VIEW[0, 1], VIEW[0, 0]), "tilt": np.arcsin(VIEW[2, 2])}
    return environment.get_template("page.html", globals=view)


def packed(integers: np.ndarray) -> str:
    """Gives what `unpack` reads, in clouds.js."""
    return base64.b64encode(integers.tobytes()).decode()
