"""Finds versions in source text, so that one that cannot be built or run still gets a result."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .cases import OPS
from .choices import Choices, UsageError

TRAINER = "train_mlp.cu"
PASSED, WRONG, DID_NOT_COMPILE, SKIPPED = "passed", "wrong", "did_not_compile", "skipped"


@dataclass
class Version:
    """A version and what became of it. The JSON output is these fields."""

    op: str
    name: str
    file: str
    result: str = ""  # empty while it is still in the running
    reason: str = ""
    cases_passed: int = 0
    precisions: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    failure: dict[str, str] | None = None
    timings: list[dict[str, Any]] = field(default_factory=list)


def read(file: str) -> str:
    return Path(file).read_text(encoding="utf-8", errors="replace")


def gpu_reason(file: str) -> str:
    """Why a file cannot run on the host, or nothing if it can."""
    match = re.search(r"^\s*// Needs a GPU:\s*(.*?)\.?\s*$", read(file), re.MULTILINE)
    return f"needs a GPU: {match[1]}" if match and file != TRAINER else ""


def versions_in(file: str, op: str) -> list[Version]:
    """The op of each is the type of its function's argument, or `op` where the text does not show that."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", "", read(file), flags=re.DOTALL)
    types = "|".join(name.capitalize() for name in OPS)
    found = []
    for name, function in re.findall(r'\bVERSION\s*\(\s*"([^"]*)"\s*,[\s(&]*(\w+)', text):
        match = re.search(rf"\b{function}\s*\(\s*(?:const\s+)?({types})\b", text)
        found.append(Version(match[1].lower() if match else op, name, file))
    if found or file == TRAINER:
        return found
    reason = 'it has no VERSION line; end it with VERSION("name", function, 0, "summary");'
    return [Version(op, re.sub(r"^\d+_", "", Path(file).stem), file, DID_NOT_COMPILE, reason)]


def ladder_files(op: str) -> list[str]:
    return sorted(str(path) for path in Path("dev", op).glob("[!.]*.cu"))


def project_versions() -> list[Version]:
    found = [version for op in OPS for file in ladder_files(op) for version in versions_in(file, op)]
    for file in [TRAINER, "mlpc/distort.cuh", *map(str, sorted(Path("fast").glob("*/*.cuh")))]:
        if Path(file).exists() and "\nVERSION(" in read(file):
            found += [replace(version, file=TRAINER) for version in versions_in(file, "")]
    return found


def chosen_versions(choices: Choices) -> list[Version]:
    if not choices.kernel:
        found = sorted(project_versions(), key=lambda version: list(OPS).index(version.op))
    elif Path(choices.kernel).is_file():
        found = versions_in(choices.kernel, choices.ops[0] if choices.ops else "")
    else:
        raise UsageError(f"KERNEL={choices.kernel} is not a file; give a path from the folder of the Makefile")
    where = choices.kernel or "dev/"
    of_op = [version for version in found if not choices.ops or version.op in choices.ops]
    if not of_op:
        raise UsageError(f"{where} has no version of {', '.join(choices.ops)}; leave OP out, or see `make new`")
    names = list(dict.fromkeys(version.name for version in of_op))
    for name in choices.names:
        if name not in names and not (choices.kernel and of_op[0].result):
            raise UsageError(f"NAME={name} is not in {where}; choose from {', '.join(names)}")
    chosen = [version for version in of_op if not choices.names or version.name in choices.names] or of_op
    for version in chosen:
        twin = next(other for other in chosen if (other.op, other.name) == (version.op, version.name))
        if twin is not version and not version.result:
            version.result, version.reason = DID_NOT_COMPILE, f"{twin.file} has the same name; rename one"
        if not re.fullmatch(r"[\w.-]{1,100}", version.name, re.ASCII):
            version.result, version.reason = DID_NOT_COMPILE, "its name is not one word; use letters, digits and _"
    return chosen
