"""How a command tells its user about a mistake: one message, a non-zero exit, no traceback."""

import sys
from collections.abc import Callable
from typing import NoReturn

from absl import app


class UserError(Exception):
    """A fault in what the user gave us. The message names the cause and the remedy."""


def run_command(main: Callable[[list[str]], None]) -> NoReturn:
    """Parses the flags and calls `main` with the positional arguments."""
    try:
        app.run(lambda argv: main(argv[1:]))
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)
