"""Rewrites CUDA source as C++ for cuda_runtime.h, keeping every line's number: translate.py IN.cu OUT.cpp"""

import re
import sys
from pathlib import Path

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""", re.DOTALL)
LAUNCH = re.compile(
    r"""(?P<kernel>[\w:]+ (?:\s*<[^;{}]*?>)? (?:\[[^;\]]*\])*) (?P<gap>[\s\\]*)
        <<< (?P<configuration>[^;]*?) >>> (?P<arguments>[\s\\]*\([^;]*)""",
    re.VERBOSE,
)
ALIGNMENT = r"(?:__align__|alignas)\s*\([^)]*\)"
EXTERN_SHARED = re.compile(r"extern\s+__shared__\s+([^;]*?)(\w+)\s*\[\s*\]([^;]*);")
SHARED = re.compile(rf"(?:static\s+)?({ALIGNMENT}\s*)?__shared__\s+({ALIGNMENT})?((?:[^;{{]|{{[^}}]*}})*);")


def kernel_start(text: str) -> int:
    """Where the name begins in text that ends with a kernel: `if (a < b) kernel<(c > 1)>` gives that of `kernel`."""
    depth = parentheses = 0
    for i in range(len(text) - 1, -1, -1):
        parentheses += (text[i] in ")]") - (text[i] in "([")
        if not parentheses:
            depth += (text[i] == ">") - (text[i] == "<")
            if not depth and not re.match(r"[\w:<\[]", text[i]):
                return i + 1
    return 0


def launch(match: "re.Match[str]") -> str:
    start = kernel_start(match["kernel"])
    before, kernel = match["kernel"][:start], match["kernel"][start:]
    name = re.split(r"[<\[]", kernel)[0]
    # Through a generic lambda, so that template arguments are deduced. It would take NULL for an integer.
    call = f"[&](auto... arguments_) {{ {kernel}(arguments_...); }}"
    arguments = re.sub(r"\bNULL\b", "nullptr", LAUNCH.sub(launch, match["arguments"]))
    return f'{before}host::launch("{name}", {call},{match["gap"]} {match["configuration"]}){arguments}'


def extern_shared(match: "re.Match[str]") -> str:
    element = re.sub(ALIGNMENT, "", match[1])
    return f"auto &{match[2]} = *({element} (**){match[3]})&host::dynamic_shared;"


def shared(match: "re.Match[str]") -> str:
    """One block runs at a time, so a static array serves. It starts each block full of NaN."""
    declarators = re.sub(rf"{ALIGNMENT}|{{[^}}]*}}|\[[^\]]*\]", "", match[3])
    names = re.findall(r"(\w+)\s*(?:,|$)", re.sub(r"<.*>", "", declarators))
    poison = f"[[maybe_unused]] int poisoned_{names[0]} = host::poison_shared<{match.start()}>({', '.join(names)});"
    return f"{match[1] or match[2] or ''} static {match[3]}; {poison}"


def translate(source: str) -> str:
    source = COMMENT_OR_STRING.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), source)
    return SHARED.sub(shared, EXTERN_SHARED.sub(extern_shared, LAUNCH.sub(launch, source)))


def with_headers(path: Path, seen: set[Path]) -> str:
    """The trainer's text with its own headers spliced in, since some of them launch kernels."""
    lines = [f'#line 1 "{path}"']
    for number, line in enumerate(path.read_text(encoding="latin-1").splitlines(), 2):
        match = re.match(r'#include "(?!fast/)(.*\.cuh)"', line)
        if match and (header := path.parent / match[1]) not in seen:
            seen.add(header)
            line = f'{with_headers(header, seen)}\n#line {number} "{path}"'
        elif match:
            line = ""
        lines.append(line)
    return "\n".join(lines)


if __name__ == "__main__":
    text = Path(sys.argv[1]).read_text(encoding="latin-1")  # any bytes pass through unchanged
    if sys.argv[1] == "train_mlp.cu":
        text = with_headers(Path(sys.argv[1]), set())
    Path(sys.argv[2]).write_text(f'#line 1 "{sys.argv[1]}"\n{translate(text)}', encoding="latin-1")
