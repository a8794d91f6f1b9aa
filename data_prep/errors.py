"""How a command tells its user about a mistake: one message, a non-zero exit, no traceback."""

import difflib
import functools
import inspect
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import NoReturn

from absl import app, flags

from data_prep import flag_help


class UserError(ValueError):
    """A fault in what the user gave us. The message names the cause and the remedy."""


def nearest_hint(name: str, known: Iterable[str]) -> str:
    """Gives a sentence to add to a message about a misspelt name, if any is near."""
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, known, 1))


def run_command(
    main: Callable[..., None],
    define_flags: Callable[[], object] = object,
    more_help: Callable[[], str] = str,
) -> NoReturn:
    """Parses the flags and calls `main`, with the other arguments if it takes `*arguments`."""

    def start(argv: list[str]) -> None:
        logging.getLogger().setLevel(logging.WARNING)  # absl turns on every library's chatter
        if argv[1:] and not inspect.signature(main).parameters:
            raise UserError(f"unexpected argument {argv[1]!r}. Write flags as --name=value.")
        main(*argv[1:])

    try:
        app.run(start, flags_parser=functools.partial(_parse_flags, define_flags, more_help))
    except BrokenPipeError:  # as in `... | head`, whose reader has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)


def _parse_flags(
    define_flags: Callable[[], object], more_help: Callable[[], str], argv: list[str]
) -> list[str]:
    try:
        define_flags()
        if {"-h", "--help"} & {*argv[1:]}:
            print(f"{flag_help.of_command()}\n\n{more_help()}".strip())
            sys.exit(0)
        return flags.FLAGS(_last_settings(argv))
    except flags.UnrecognizedFlagError as error:
        name = error.flagname
        hint = nearest_hint(name, flags.FLAGS)
        hint += f" A setting is written --config.{name}." * ("config" in flags.FLAGS)
        raise UserError(f"there is no flag --{name}.{hint} Pass -h to list the flags.") from error
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. Pass -h to list the flags.") from error
    except (AttributeError, LookupError, TypeError) as error:
        # How ml-collections reports a --config.KEY that does not fit the config file.
        cause = (
            str(error).replace("\\n", " ").replace("\\", "").strip("'\"").replace("' Did", ". Did")
        )
        raise UserError(f"a setting does not fit the config: {cause}") from error


def _last_settings(argv: list[str]) -> list[str]:
    """Keeps each --config.KEY=VALUE's last value. ml-collections would join those of a tuple."""
    keys = [word.partition("=")[0] if word.startswith("--config.") else None for word in argv]
    for key in filter(None, keys):
        if not re.fullmatch(r"--config(\.\w+(\[\d+\])*)+", key):
            raise UserError(f"{key} is no setting. Their names have _ between words.")
    last = {key: index for index, key in enumerate(keys)}
    return [
        word
        for index, (word, key) in enumerate(zip(argv, keys, strict=True))
        if not key or key == word or last[key] == index
    ]
