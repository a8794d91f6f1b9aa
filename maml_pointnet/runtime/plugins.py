"""Methods and backbones from outside the package, named as `module:Class`.

A stored model names its code but never imports it, or opening a stranger's file would run whatever
that chose. Only what the user names is imported.
"""

import importlib
import shlex
import sys
from pathlib import Path

from absl import flags

from data_prep.errors import UserError, nearest_hint

_SETTINGS = ("method", "backbone")

used: set[str] = set()


def is_outside(name: str) -> bool:
    return ":" in name


def define_flags() -> None:
    for setting in _SETTINGS:
        text = f"If the model has a {setting} from outside the package: its module:Class."
        flags.DEFINE_string(f"config.{setting}", "", text)


def import_flagged() -> None:
    import_named(*(str(flags.FLAGS[f"config.{setting}"].value) for setting in _SETTINGS))


def import_named(*names: str) -> None:
    """Imports the modules of any such names, from the current folder too."""
    modules = [name.partition(":")[0] for name in names if is_outside(name)]
    if modules and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    for module in modules:
        try:
            importlib.import_module(module)
        except (ModuleNotFoundError, TypeError, ValueError) as error:
            raise UserError(
                f"cannot import {module!r}: {error}. Write the name as module:Class, and keep the "
                "module in this folder or on PYTHONPATH."
            ) from error


def find[Base](setting: str, name: str, base: type[Base]) -> type[Base]:
    """Gives the class of that name, if its module has been imported."""
    module, _, title = name.partition(":")
    if module not in sys.modules:
        raise UserError(
            f"the model's {setting} is outside code, which a file cannot import. If you trust it, "
            f"pass {shlex.quote(f'--config.{setting}={name}')}, or in Python import it first."
        )
    found = vars(sys.modules[module]).get(title)  # `getattr` could import more
    if found is None:
        hint = nearest_hint(title, vars(sys.modules[module]))
        raise UserError(f"{setting} is {name!r}, but {module} has no {title!r}.{hint}")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{setting} is {name!r}, which is no subclass of {base.__name__}.")
    used.add(name)
    return found
