import gc
import os
import shutil
import sys

import jax
import jaxtyping
import numpy as np
import pytest
from hypothesis import settings

from data_prep import clouds, synthetic
from tests import shapes
from tests.commands import Project
from tests.data_prep import samples

# Every call within the tests' own process is checked against its annotated shapes.
jaxtyping.Array = jax.Array | np.ndarray  # as JAX takes either
jaxtyping.install_import_hook("maml_pointnet", f"{shapes.__name__}.checked")

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # as the commands do, for quicker tracing
os.environ["JAX_PLATFORMS"] = "cpu"  # for the commands that the tests start, too
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 3)
jax.config.update("jax_default_matmul_precision", "highest")
# Tiny problems spend their time compiling. The `optimised` fixture compiles as users do.
jax.config.update("jax_disable_most_optimizations", True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps each file on one worker, with the quick ones last so that the workers end together."""
    for item in items:
        # These all use the bundled model, whose programs are then compiled once.
        is_bundled = item.path.parent.name == "prediction" or item.path.name == "test_docs.py"
        item.add_marker(pytest.mark.xdist_group("bundled" if is_bundled else item.path.stem))
    items.sort(key=lambda item: item.path.parent.name in ("data", "data_prep", "scenes"))


@pytest.fixture(scope="session", autouse=True)
def commands_share_their_compiling(tmp_path_factory, worker_id):
    """With every other command and worker, but not with the user's cache or an earlier test run."""
    folder = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str(
        (folder if worker_id == "master" else folder.parent) / "cache"
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False  # which forks inherit


@pytest.fixture
def optimised():
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    synthetic.prepare(project.data, shapes_per_class=8)
    return project


@pytest.fixture(scope="session")
def finished(project):
    """The folder of an undisturbed run, and what the command printed."""
    return project.root / "runs" / "tiny", project.train()


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """`examples/<class>/` with three synthetic clouds each, and as many meshes in `scans/`."""
    root = tmp_path_factory.mktemp("parts")
    synthetic.generate(root / "all", shapes_per_class=6, seed=1)
    (root / "scans").mkdir()
    for folder in sorted((root / "all").iterdir())[::8]:
        (root / "examples" / folder.name).mkdir(parents=True)
        for index, path in enumerate(sorted(folder.iterdir())):
            if index < 3:  # as a mesh, each would cost a dozen simulated views
                points, radius, _ = clouds.read(path)
                cloud = samples.off(radius * points[:1024].astype(float), [])
                samples.write(root / "examples" / folder.name, {path.name: cloud})
            else:
                shutil.copy(path, root / "scans")
    return root
