"""Labels generated scans and writes the page, with no data and no training.

    maml-pointnet try

It leaves a folder of examples, scans, CAD files and a scene, on which to try the other verbs.
"""

from concurrent import futures
from pathlib import Path

from absl import flags

from data_prep import machine_parts
from data_prep.errors import run_command
from maml_pointnet.runtime import launch

FLAGS = flags.FLAGS


def main() -> None:
    out = Path(FLAGS.out).expanduser()
    with futures.ThreadPoolExecutor() as pool:  # on the other core, while the libraries load
        written = pool.submit(machine_parts.write_samples, out)
        launch.start_jax(tasks=1)

        from maml_pointnet.prediction.scans import Options, classify_scans

        written.result()
    remark = "Synthetic machine parts, in millimetres, under a simulated depth camera."
    options = Options(scene=True, report=out / "check.html", remark=remark)
    classify_scans({}, out / "examples", [str(out / "table.npy")], options)


if __name__ == "__main__":
    flags.DEFINE_string("out", "try", "The folder to write.")
    run_command(main)
