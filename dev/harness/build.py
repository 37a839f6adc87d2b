"""Compiles the chosen versions, through the rules in dev.mk, and links them into a worker."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path

from .sources import DID_NOT_COMPILE, SKIPPED, TRAINER, Version, gpu_reason, ladder_files


class BuildError(Exception):
    """The harness itself cannot be built."""


def run(command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **variables}
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def make(targets: list[Path]) -> subprocess.CompletedProcess[str]:
    """Keeps the variables of the make that started us, and drops its options: its job server is closed to us."""
    variables = re.sub(r"^.*?(?: -- |$)", " -- ", " " + os.environ.get("MAKEFLAGS", ""), count=1)
    command = [os.environ["MAKE_PROGRAM"], "-sk", f"-j{os.cpu_count()}", "-Otarget", *map(str, targets)]
    return run(command, MAKEFLAGS=variables, MAKELEVEL="0")


def write_unit(folder: Path, op: str, files: list[str]) -> Path:
    """Returns the unit's object. A whole ladder's is the one that the trainer links."""
    if files == [TRAINER]:
        return folder / "defaults.o"
    digest = hashlib.sha256(os.fsencode("\n".join(files))).hexdigest()[:12]
    unit = folder / f"{op if files == ladder_files(op) else 'some_' + digest}.cu"
    written = run(["sh", "dev/harness/unit.sh", str(unit), *files], OP=op)
    if written.returncode:
        raise BuildError(written.stdout.removeprefix("error: ").strip())
    return unit.with_suffix(".o")


def reject(versions: list[Version], file: str, messages: str) -> None:
    lines = [line for line in messages.splitlines() if not re.match(r"\w*make(\[\d+\])?: ", line)]
    for version in versions:
        if version.file == file:
            version.result, version.reason = DID_NOT_COMPILE, "\n".join(lines[:30]).strip()


def compile_versions(folder: Path, versions: list[Version], also: list[Path]) -> list[Path]:
    """Returns the objects that compiled. A unit that does not is tried file by file, to find the ones at fault."""
    groups: dict[str, list[str]] = {}
    for version in versions:
        key = "" if version.file == TRAINER else version.op
        if not version.result and not any(version.file in files for files in groups.values()):
            groups.setdefault(key, []).append(version.file)
    units = {write_unit(folder, op, files): (op, files) for op, files in groups.items()}
    built = make([*units, *also]) if units or also else None
    if not built or not built.returncode:
        print(built.stdout if built else "", end="")  # warnings, and the architecture chosen
        return list(units)
    if also and (harness := make(also)).returncode:
        raise BuildError(f"the checker does not build; it needs g++, and for a GPU nvcc\n{harness.stdout}")

    singles = {}
    for unit, (op, files) in units.items():
        if re.search(rf"\*\*\* .*{re.escape(str(unit.with_suffix('')))}\.", built.stdout):  # make's line on a failure
            singles.update({write_unit(folder, op, [file]): file for file in files})
        else:
            singles[unit] = files[0]
    make(list(singles))
    objects = []
    for unit, file in singles.items():
        alone = make([unit])
        if alone.returncode:
            reject(versions, file, alone.stdout)
        else:
            objects.append(unit)
    return objects


def build_worker(program: Path, versions: list[Version], gpu: bool) -> None:
    """Links `program`, and sets the result of each version that could not go into it."""
    root = Path(os.environ["DEV"])
    folder = root / ("gpu" if gpu else "host")
    harness = [folder / "worker.o", root / "reference.o"] + ([] if gpu else [folder / "runtime.o"])
    root.mkdir(parents=True, exist_ok=True)
    with open(root / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several checks may share one build folder
        if not gpu:
            if os.environ["NVCC"]:  # it refuses much that g++ lets by
                compile_versions(root / "gpu", [version for version in versions if version.file != TRAINER], [])
            for version in versions:
                if not version.result and (reason := gpu_reason(version.file)):
                    version.result, version.reason = SKIPPED, reason
        objects = compile_versions(folder, versions, harness)
        link = [os.environ["NVCC"], *shlex.split(os.environ["GPU_FLAGS"])] if gpu else os.environ["HOST_LINK"].split()
        libraries = shlex.split(os.environ["GPU_LIBS"]) if gpu else []

        def try_link(units: list[Path]) -> subprocess.CompletedProcess[str]:
            return run([*link, *map(str, harness + units), "-o", str(program), *libraries])

        if not try_link(objects).returncode:
            return
        if (empty := try_link([])).returncode:
            raise BuildError(f"the checker does not link; without libasan, add SANITIZE=\n{empty.stdout}")
        # Something is declared and never defined. Find the files that do not link alone.
        for file, op in {version.file: version.op for version in versions if not version.result}.items():
            unit = write_unit(folder, op, [file])
            make([unit])
            if (alone := try_link([unit])).returncode:
                reject(versions, file, alone.stdout)
        if (rest := try_link(compile_versions(folder, versions, harness))).returncode:
            raise BuildError(f"the versions do not link together; check them one by one with NAME=\n{rest.stdout}")
