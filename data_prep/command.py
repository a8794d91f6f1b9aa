"""The flags and the steps that the three preparation commands share."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from absl import flags

from data_prep import parallel, pipeline, sampling, store
from data_prep.download import Download
from data_prep.errors import UserError, run_command
from data_prep.flag_help import COLUMNS_HELP
from data_prep.sources import Source, open_source

FLAGS = flags.FLAGS


def run(
    find: Callable[[Source], pipeline.Layout],
    default_out: str | None = None,
    download: Callable[[], Download] | None = None,
) -> NoReturn:
    """Runs a command that lays a source out with `find`, and downloads one if none is given."""
    # Defined only now, so that importing data_prep takes no flag name from another command.
    flags.DEFINE_string("source", None, "A folder, or its zip or tar archive.")
    flags.DEFINE_string("out", default_out, "The HDF5 file to write.")
    flags.DEFINE_enum("sampling", "area", sampling.METHODS, "How a mesh becomes points.")
    flags.DEFINE_integer("seed", 0, "Seeds the choice of points.", 0, 2**63 - 1)
    flags.DEFINE_string("columns", None, COLUMNS_HELP)
    flags.DEFINE_integer("workers", parallel.available_cores(), "Processes that read.", 1)
    flags.DEFINE_bool("skip_bad", False, "Leave bad files out, instead of stopping.")

    def main(*arguments: str) -> None:
        if arguments:
            raise UserError(f"unexpected argument {arguments[0]!r}. Pass it as --source=PATH.")
        if FLAGS.source is None and not download:
            raise UserError("name the shapes' folder or archive, as --source=PATH.")
        if FLAGS.out is None:
            raise UserError("name the file to write, as --out=data/mine.h5.")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
        sys.unraisablehook = _repeat_lost_interrupt
        out = store.KIND.check(FLAGS.out, [FLAGS.source])
        if download and FLAGS.source is None:
            path = download().fetch(out.parent / "downloads")
        else:
            path = Path(FLAGS.source).expanduser()
        with open_source(path) as source:
            counts = pipeline.prepare(
                find(source),
                out,
                source=source.title,
                method=FLAGS.sampling,
                seed=FLAGS.seed,
                columns=FLAGS.columns,
                workers=FLAGS.workers,
                skip_bad=FLAGS.skip_bad,
            )
        print(f"Wrote {counts.total()} shapes of {len(counts)} classes to {out}")

    run_command(main)


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in one of h5py's many weak-reference callbacks."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(lost)
