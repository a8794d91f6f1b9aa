"""Fetches a data set's archive once, and checks its hash."""

import dataclasses
import sys
from pathlib import Path

from data_prep.errors import UserError


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    checksum: str  # "md5:..." or "sha256:..."

    def fetch(self, folder: Path) -> Path:
        """The archive in `folder`, downloaded unless an intact copy is there."""
        import pooch  # slow to import, and only needed here

        name = self.url.rpartition("/")[2]
        print(f"Fetching {self.url} into {folder}", file=sys.stderr)
        pooch.get_logger().setLevel("WARNING")
        try:
            return Path(pooch.retrieve(self.url, self.checksum, name, folder, progressbar=True))
        except (OSError, ValueError) as error:  # the network or the disk; a wrong hash
            raise UserError(
                f"cannot download {self.url}: {error}\n"
                f"Get {name} another way, and pass it or its unpacked folder as --source=PATH."
            ) from error
