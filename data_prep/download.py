"""Fetches a data set's archive once, and checks its hash."""

import dataclasses
import sys
from pathlib import Path

from data_prep.errors import UserError


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    checksum: str  # "md5:..." or "sha256:..."
    alternative: str = ""  # a further remedy if it fails

    def fetch(self, folder: Path) -> Path:
        """The archive in `folder`, downloaded unless an intact copy is there."""
        import pooch  # slow to import, and only needed here

        name = self.url.rpartition("/")[2]
        algorithm, _, digest = self.checksum.partition(":")
        if (path := folder / name).exists():
            if pooch.file_hash(str(path), algorithm) == digest:
                return path
            raise UserError(
                f"{path} is not the archive at {self.url}, so it is left as it is. "
                "Pass it as --source=PATH, or delete it to download that one."
            )
        print(f"Fetching {self.url} into {folder}", file=sys.stderr)
        pooch.get_logger().setLevel("WARNING")
        files = {"registry": {name: self.checksum}, "urls": {name: self.url}}
        try:
            pooch.create(folder, "", retry_if_failed=1, **files).fetch(name, progressbar=True)
        except (OSError, ValueError) as error:  # the network or the disk; a wrong hash
            raise UserError(
                f"cannot download {self.url}: {error}\nGet {name} another way, and pass it or its "
                f"unpacked folder as --source=PATH.{self.alternative}"
            ) from error
        return path
