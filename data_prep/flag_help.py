"""Help for the flags that several commands share."""

import sys

from absl import flags

UP_HELP = "The axis that points up in the files. Default: y for glTF, and otherwise z."
COLUMNS_HELP = "Where tables hold x, y and z: three names, or numbers from 1, such as 2,3,4."


def list_under_help(module: str) -> None:
    """Shows the flags that `module` defined as the running command's own."""
    for flag in flags.FLAGS.get_flags_for_module(module):
        flags.FLAGS.register_key_flag_for_module(sys.argv[0], flag)
