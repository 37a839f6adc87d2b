"""Which optional libraries the build finds."""

import subprocess

from tests.support import ROOT


def found_by_make(library):
    """Whether the Makefile's HAVE_<library> is set."""
    command = ["make", "-s", "--eval", f"found: ; @echo $(HAVE_{library})", "found"]
    return bool(subprocess.check_output(command, cwd=ROOT, text=True).strip())
