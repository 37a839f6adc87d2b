#!/usr/bin/env python3
"""Download MNIST or Fashion-MNIST, or convert your own data, into the IDX files that the trainers read."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path
from typing import NoReturn

sys.path.insert(0, str(Path(__file__).resolve().parent))  # tools/ lies beside the real file, not beside a link to it

from tools.prepro import convert, download, messages, sources
from tools.prepro.catalog import KNOWN
from tools.prepro.dataset import Hints

EXAMPLES = """examples:
  %(prog)s                                      MNIST, into data/mnist
  %(prog)s --dataset fashion                    Fashion-MNIST, into data/fashion
  %(prog)s --from train.csv --out data/kaggle   your own data

MNIST_MIRRORS replaces the download addresses (separated by spaces or commas); empty, it skips them."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see --help\n")


def fraction(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 0 and below 1")
    return float(text)


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,2})(?:x([1-9]\d{0,2}))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text} is not a size such as 28x28, with sides from 1 to 999")
    return int(match[2] or match[1]), int(match[1])


def main() -> None:
    parser = Parser(description=__doc__, epilog=EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--dataset", choices=list(KNOWN), help="what to download (default: mnist)")
    add(
        "--from",
        dest="source",
        type=Path,
        metavar="PATH",
        help="convert IDX, CSV, .npz or pictures: a file or a folder",
    )
    add("--out", type=Path, metavar="DIR", help="where to write (default: data/<dataset>)")
    add = parser.add_argument_group("with --from").add_argument
    add("--test-fraction", type=fraction, metavar="X", help="share held out if there is no test set (default: 0.1)")
    add("--label-column", metavar="WHICH", help="in a CSV file: first, last, none or a name (default: detected)")
    add("--size", type=size, metavar="WxH", help="the shape of a row of pixels that is not square; resizes pictures")
    add("--drawings", action="store_true", help="prepare pictures as MNIST's digits were: inverted, fitted, centred")
    args = parser.parse_args()

    hints = Hints(args.label_column, args.size, args.drawings)
    if args.drawings and args.size:
        parser.error("--drawings always gives 28x28, so leave out --size")
    if args.source:
        convert.convert(sources.read(args.source, hints), args.out, args.dataset, args.test_fraction)
    elif hints != Hints() or args.test_fraction is not None:
        parser.error("--test-fraction, --label-column, --size and --drawings need --from")
    else:
        dataset = args.dataset or "mnist"
        download.ensure(KNOWN[dataset], args.out or Path("data", dataset))


if __name__ == "__main__":
    messages.run(main)
