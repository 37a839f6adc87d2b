"""The commands of dev.mk, which passes make's variables in the environment."""

import sys

from . import accuracy, author, check, publish
from .build import BuildError
from .choices import Choices, UsageError

COMMANDS = {
    "check": lambda choices: check.main(choices, timed=False),
    "bench": lambda choices: check.main(choices, timed=True),
    "new": author.new,
    "sass": author.sass,
    "accuracy": accuracy.main,
    "docs": publish.main,
}

try:
    sys.exit(COMMANDS[sys.argv[1]](Choices.from_environment()))
except (UsageError, BuildError, OSError) as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2 if isinstance(error, UsageError) else 1)
except KeyboardInterrupt:
    sys.exit(130)
