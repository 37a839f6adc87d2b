"""What the data tools say to the user, and how they fail."""

from __future__ import annotations

import sys
from collections.abc import Callable


class DataError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def run(main: Callable[[], None]) -> None:
    """Run a command, turning each failure that a user can cause into one line and exit status 1."""
    try:
        main()
    except DataError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except ModuleNotFoundError as error:
        package = "Pillow" if error.name == "PIL" else error.name
        sys.exit(f"error: this needs {package}; install it with `{sys.executable} -m pip install {package}`")
    except KeyboardInterrupt:
        sys.exit(130)
