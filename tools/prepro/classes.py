"""Class names: which spellings are one class, and the number that each class gets."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence

from .dataset import MAX_CLASSES, Images, natural
from .messages import DataError, say


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def key(name: str) -> str:
    """The same for spellings that differ only in case, spaces or a full stop. A single letter keeps its case."""
    letters = unicodedata.normalize("NFKC", tidy(name)).replace(" ", "")
    letters = letters.removesuffix(".") if letters[:-1].isalpha() else letters
    return letters.casefold() if len(letters) > 1 else letters


def as_numbers(names: list[str]) -> list[int] | list[str]:
    """Names that are all numbers from 0 to 255 are those classes."""
    numeric = all(name.strip().isdecimal() and len(name) < 9 and int(name) < MAX_CLASSES for name in set(names))
    return [int(name) for name in names] if numeric else names


def padded(names: Sequence[str], count: int) -> list[str]:
    """A name for each of `count` classes: its number, where there is no other."""
    return [(names[k] if k < len(names) else "") or str(k) for k in range(count)]


def number(sets: list[Images]) -> list[str]:
    """Replace labels that are names with their places in the list of names, and return that list."""
    named = any(isinstance(images.labels[0], str) for images in sets if images.labels)
    lists = {tuple(images.classes) for images in sets if images.classes}
    if not named and len(lists) <= 1:
        return [tidy(name) for names in lists for name in names]
    for images in sets:
        known = padded(images.classes, MAX_CLASSES)
        images.labels = [known[label] if isinstance(label, int) else label for label in images.labels or ()]

    spellings: dict[str, list[str]] = {}  # the commonest first
    for name, _ in Counter(tidy(str(label)) for images in sets for label in images.labels or ()).most_common():
        spellings.setdefault(key(name), []).append(name)
    if len(spellings) > MAX_CLASSES:
        raise DataError(f"{sets[0].origin} has {len(spellings):,} class names; the limit is {MAX_CLASSES}")
    if "" in spellings:
        raise DataError(f"{sets[0].origin} has a class without a name; name it, or remove its images")
    groups = sorted(spellings.values(), key=lambda group: (natural(group[0]), group[0]))
    for group in groups:
        if len(group) > 1:
            say(f"Read {', '.join(map(repr, group))} as one class")
    numbers = {name: k for k, group in enumerate(groups) for name in group}
    for images in sets:
        images.labels = [numbers[tidy(str(label))] for label in images.labels or ()]
    return [group[0] for group in groups]
