"""What the data tools say to the user, and how they fail."""

from __future__ import annotations

import io
import signal
import sys
from collections.abc import Callable

PACKAGES = {"PIL": "Pillow"}
SHOWN_AS: dict[str, str] = {}  # a temporary path -> the user's file that it stands for


class DataError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""


def plain(message: str) -> str:
    """One line that a terminal shows as it is, whatever names are in it."""
    for temporary, original in SHOWN_AS.items():
        message = message.replace(temporary, original)
    return "".join(letter if letter.isprintable() else "?" for letter in message)


def say(message: str) -> None:
    print(plain(message))


def warn(message: str) -> None:
    print(plain(f"warning: {message}"), file=sys.stderr)


def describe(error: DataError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return plain(f"error: {error.filename}: {error.strerror}; check the path")
    return plain(f"error: {error}")


def run(main: Callable[[], None]) -> None:
    """Run a command, turning each failure that a user can cause into one line and exit status 1."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        main()
    except (DataError, OSError) as error:
        sys.exit(describe(error))
    except MemoryError:
        sys.exit("error: out of memory; use fewer or smaller images, or a machine with more memory")
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        package = PACKAGES.get(module, module)
        sys.exit(f"error: this needs {package}; install it with `{sys.executable} -m pip install {package}`")
    except KeyboardInterrupt:
        sys.exit(130)
