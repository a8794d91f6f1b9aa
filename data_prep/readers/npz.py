"""NumPy's archive, if it holds one array."""

import zipfile
from typing import BinaryIO

from data_prep.readers import geometry, npy


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    if not zipfile.is_zipfile(stream):
        raise ValueError("is truncated, or was not written by numpy.savez")
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        if len(members) != 1:
            names = ", ".join(member.filename.removesuffix(".npy") for member in members[:5])
            raise ValueError(
                f"holds {len(members)} arrays ({names}). Save the points alone, with numpy.save"
            )
        geometry.check_size(members[0].file_size)
        with archive.open(members[0]) as array:
            return npy.read(array, context)
