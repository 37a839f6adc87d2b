"""What the data tools say to the user, and how they fail."""

from __future__ import annotations

import sys
from collections.abc import Callable


class DataError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def describe(error: DataError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"error: {error.filename}: {error.strerror}; check the path"
    return f"error: {error}"


def run(main: Callable[[], None]) -> None:
    """Run a command, turning each failure that a user can cause into one line and exit status 1."""
    try:
        main()
    except (DataError, OSError) as error:
        sys.exit(describe(error))
    except ModuleNotFoundError as error:
        package = "Pillow" if error.name == "PIL" else error.name
        sys.exit(f"error: this needs {package}; install it with `{sys.executable} -m pip install {package}`")
    except KeyboardInterrupt:
        sys.exit(130)
