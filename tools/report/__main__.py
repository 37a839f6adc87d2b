"""Write one self-contained HTML page about a model: curves, confusion matrix, mistakes, weights, a pad to draw on."""

from __future__ import annotations

import argparse
from pathlib import Path

from tools.prepro import messages, model_card, store


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.report", description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a file written by --save")
    parser.add_argument(
        "--log", type=Path, help="a file written by --log (default: the model's name with .csv, if any)"
    )
    parser.add_argument("--data", type=Path, default=Path("data/mnist"), help="default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("report.html"), help="default: %(default)s")
    args = parser.parse_args()
    if args.out.suffix.lower() not in (".html", ".htm"):
        parser.error("--out takes a name that ends in .html")

    from . import inputs, network, page  # need NumPy

    model = network.read(args.model)
    card = model_card.read(args.model, args.data)
    scored = inputs.score(model, card, args.data)
    log = inputs.read_log(args.log, args.model, model, scored)
    html = page.render(args.model.name, model, card.preparation, scored, log)
    store.write_files(args.out.parent, {args.out.name: [html.encode(errors="replace")]})
    print(f"Wrote {args.out}: {scored.summary()}. Open it in a browser.")


if __name__ == "__main__":
    messages.run(main)
