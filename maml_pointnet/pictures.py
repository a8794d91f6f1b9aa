"""The picture files that commands write. Checking one needs no plotting library."""

from pathlib import Path

from data_prep import outputs

DPI = 100


def _is_plot(path: Path) -> bool:
    """Tells a plot from a photograph or a document, by what Matplotlib writes into one."""
    start = outputs.head(path)
    if start.startswith(b"%PDF"):
        return b"/Producer (Matplotlib" in path.read_bytes()
    if start.startswith(b"\xff\xd8"):  # a JPEG names no maker, but has our resolution and no Exif
        return start[13:18] == bytes([1, 0, DPI, 0, DPI]) and b"Exif" not in start
    return start.startswith((b"\x89PNG", b"<?xml")) and b"Matplotlib" in start


PICTURE = outputs.Kind("a plot", (".png", ".jpg", ".pdf", ".svg"), _is_plot)
