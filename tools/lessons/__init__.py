"""Keeps the pages of docs/lessons equal to the project: `make lessons`."""
