"""One self-contained HTML page about a trained model. Run it as `python3 -m tools.report`."""
