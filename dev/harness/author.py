"""`make new` and `make sass`: for the author of one version."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from .build import BuildError, write_unit
from .choices import Choices, UsageError
from .sources import TRAINER, chosen_versions, ladder_files, project_versions, read, versions_in


def new(choices: Choices) -> int:
    """The template is the op's first rung, renamed; matmul has a simpler one, for the forward layout alone."""
    if len(choices.ops) != 1 or len(choices.names) != 1:
        raise UsageError("give one op and a name, as in `make new OP=matmul NAME=mine`")
    (op,), (name,) = choices.ops, choices.names
    if not re.fullmatch(r"[A-Za-z]\w{0,40}", name, re.ASCII):
        raise UsageError(f"NAME={name} cannot be part of a C name; use a letter, then letters, digits and _")
    for version in project_versions():
        if (version.op, version.name) == (op, name):
            raise UsageError(f"{version.file} already has {op}={name}; choose another NAME")
    files = ladder_files(op)
    path = Path(choices.kernel or f"dev/{op}/{len(files) + 1:02}_{name}.cu")
    if path.exists():
        raise UsageError(f"{path} exists, and is left as it is; choose another name")

    template = "dev/harness/matmul_template.cu" if op == "matmul" else files[0]
    old = versions_in(template, op)[0].name
    text = read(template).replace(f"{op}_{old}", f"{op}_{name}").replace(f"{old}_kernel", f"{name}_kernel")
    path.write_text(re.sub(rf'VERSION\("{old}"(.*)"[^"]*"\)', rf'VERSION("{name}"\1"my own kernel")', text))
    which = f"KERNEL={shlex.quote(str(path))}"
    print(f"Wrote {path}. Next:\n  make check {which}\n  make bench {which}")
    print(f"  make train_mlp {which} && ./train_mlp --kernel {op}={name}")
    return 0


def sass(choices: Choices) -> int:
    nvcc = os.environ["NVCC"]
    if not nvcc:
        raise BuildError("nvcc was not found; install the CUDA Toolkit, or set NVCC=")
    versions = chosen_versions(choices)
    if len({version.file for version in versions}) != 1:
        raise UsageError("choose one version, as in `make sass OP=matmul NAME=tiled` or `make sass KERNEL=mine.cu`")
    version, folder = versions[0], Path(os.environ["DEV"], "sass")
    source = write_unit(folder, version.op, [version.file]).with_suffix(".cu")
    folder.mkdir(parents=True, exist_ok=True)
    # These outputs hold one architecture each, so take the last that the build has machine code for.
    flags = shlex.split(os.environ["GPU_FLAGS"])
    targets = re.findall(r"code=sm_(\w+)", " ".join(flags)) or re.findall(r"code=compute_(\w+)", " ".join(flags))
    compiler = [nvcc, f"-arch=sm_{targets[-1]}", *(flag for flag in flags if not flag.startswith("-gencode"))]
    inputs = ["-DTESTING", TRAINER] if version.file == TRAINER else [str(source)]
    ptx, cubin, listing = (folder / f"{version.op}_{version.name}.{end}" for end in ("ptx", "cubin", "sass"))

    if subprocess.call([*compiler, "-ptx", *inputs, "-o", ptx]):
        raise BuildError(f"{version.file} does not compile; see nvcc's messages above")
    report = subprocess.run([*compiler, "-cubin", "-Xptxas=-v", ptx, "-o", cubin], capture_output=True, text=True)
    if report.returncode:
        raise BuildError(f"ptxas refuses {version.file}\n{report.stderr}")
    usage = report.stderr.replace("ptxas info    : ", "")
    if shutil.which("c++filt"):
        usage = subprocess.run(["c++filt"], input=usage, capture_output=True, text=True).stdout
    usage = re.sub(r"(?m)^(Function properties|Compile time|\d+ bytes gmem).*\n|unit_\w+::v\w+::", "", usage)
    print(f"{usage}PTX:  {ptx}")

    cuobjdump = shutil.which("cuobjdump", path=f"{Path(nvcc).parent}{os.pathsep}{os.environ['PATH']}")
    if not cuobjdump:
        raise BuildError(f"no SASS without cuobjdump and nvdisasm; install them from the CUDA Toolkit to read {cubin}")
    with listing.open("w") as out:
        if subprocess.call([cuobjdump, "-sass", cubin], stdout=out):
            raise BuildError("cuobjdump failed; it needs nvdisasm, from the same CUDA Toolkit")
    print(f"SASS: {listing}")
    return 0
