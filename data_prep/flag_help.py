"""A command's help, and that of the flags which several commands share."""

import re
import sys
import textwrap

from absl import flags

UP_HELP = "The axis that points up in the files. Default: y for glTF, and otherwise z."
COLUMNS_HELP = "Where tables hold x, y and z: three names, or numbers from 1, such as 2,3,4."

_OURS = ("maml_pointnet", "data_prep", "ml_collections", "__main__")


def of_command() -> str:
    """Gives the running command's docstring and its own flags, without those of any library."""
    text = (sys.modules["__main__"].__doc__ or "").strip()
    lines = [re.sub("(?m)^maml-pointnet", "    maml-pointnet", text), ""]  # Python may dedent it
    for module, defined in flags.FLAGS.flags_by_module_dict().items():
        if module == sys.argv[0] or module.startswith(_OURS):
            lines += [_described(flag) for flag in defined if not flag.help.startswith("Alias")]
    return "\n".join(lines).strip()


def entry(name: str, meaning: str) -> str:
    return f"  {name}\n" + textwrap.indent(textwrap.fill(meaning, 90), " " * 6)


def _described(flag: flags.Flag) -> str:
    choices = "|".join(getattr(flag.parser, "enum_values", ())) or "..."
    text = flag.help.partition(">: ")[2] or flag.help
    if (
        not flag.boolean
        and isinstance(flag.default, str | int | float | list)
        and flag.default != ""
    ):
        default = ",".join(flag.default) if isinstance(flag.default, list) else flag.default
        text += f" Default: {default}."
    return entry(f"--{flag.name}" + ("" if flag.boolean else f"={choices}"), text)
