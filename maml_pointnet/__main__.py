"""The one command, `maml-pointnet VERB`. Each verb is a module that `python -m` can run too."""

import runpy
import sys
from importlib import metadata

from data_prep.errors import nearest_hint

VERBS = {
    "try": "label generated scans, to see it work",
    "predict": "label scans, or the objects in scenes, from a few examples",
    "fit": "save a classifier made from examples",
    "add": "add examples or a class to a saved classifier",
    "remove": "remove a class from a saved classifier",
    "search": "find the most similar shapes",
    "prepare": "make a data set for training or evaluation",
    "train": "train a model",
    "evaluate": "measure a model's accuracy",
    "export": "write a trained model as one file",
    "sweep": "repeat the paper's experiments",
    "report": "write a page of results from training runs",
    "critical": "draw the points that decide an answer",
    "demo": "train on synthetic shapes, and report",
}
_DATA_SETS = ("folder", "modelnet40", "shapenet", "scanobjectnn")
_HELP = """\
Recognises 3D objects from a few examples of each.

    maml-pointnet try
    maml-pointnet predict --support=examples/ scans/

usage: maml-pointnet VERB ... | --version

{}

`maml-pointnet VERB -h` shows a verb's flags, with an example.\
""".format("\n".join(f"  {verb:10}{text}" for verb, text in VERBS.items()))


def main() -> None:
    verb, *arguments = sys.argv[1:] or ["--help"]
    if verb in ("-h", "--help", "help", "--version"):
        print(
            f"maml-pointnet {metadata.version('maml-pointnet')}" if verb == "--version" else _HELP
        )
        return
    if verb not in VERBS:
        hint = nearest_hint(verb, VERBS)
        sys.exit(f"error: {verb!r} is no verb.{hint} `maml-pointnet -h` lists them.")
    module = f"maml_pointnet.{'try_out' if verb == 'try' else verb}"
    if verb == "prepare":
        module = f"data_prep.{arguments.pop(0) if {*arguments[:1]} & {*_DATA_SETS} else 'folder'}"
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
