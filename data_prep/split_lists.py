"""A data set's official split, from the lists that name the shapes of each part."""

from collections.abc import Callable, Iterable

from data_prep.sources import Source

# Lists may overlap. The later part wins, so that no test shape is ever trained on.
PRECEDENCE = ("", "train", "val", "test")


def read(source: Source, pattern: str, parse: Callable[[str], Iterable[str]]) -> dict[str, str]:
    """Each shape's split. `pattern` matches a list's file name and captures the split in it."""
    splits = {}
    lists = [(match[1].lower(), file) for match, file in source.named(pattern)]
    for split, file in sorted(lists, key=lambda entry: PRECEDENCE.index(entry[0])):
        splits.update(dict.fromkeys(file.parse_text(parse), split))
    return splits
