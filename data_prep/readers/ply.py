"""Stanford PLY meshes and clouds, in text and binary."""

import io
import re
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from data_prep.readers import geometry, lines, polygons

_MAX_HEADER_BYTES = 1 << 20
_TYPES = {
    name: code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_INDICES = ("vertex_indices", "vertex_index")

type _Column = np.ndarray | list[tuple]  # a list holds rows of different lengths
type _Contents = dict[str, dict[str, _Column]]  # by element and property


class _Property(NamedTuple):
    name: str
    code: str  # for `struct` and NumPy alike, with the byte order
    length_code: str | None  # if it is a list


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    start = stream.read(_MAX_HEADER_BYTES)
    end = re.search(rb"(?im)(?<=[\r\n])[ \t]*end_header[ \t]*(\r\n|\n|\r|\Z)", start)
    if b"ply" not in start[:8].lower() or not end:
        raise ValueError("is truncated or not PLY: it has no complete header")
    elements, is_text = _header(start[: end.start()])
    names = [p.name for element in elements if element.name == "vertex" for p in element.properties]
    if not {*"xyz"} <= {*names}:
        raise ValueError(
            f"its vertices have no x, y and z, only {', '.join(names[:8]) or 'nothing'}. Export it "
            "as a plain point cloud, not as packed splats"
        )
    for name, rows, properties in elements:
        if name == "face" and rows and not any(p.name in _INDICES for p in properties):
            raise ValueError("its faces have no list named vertex_indices")
    # A lone \r ends the header only in a file whose other lines end so.
    is_first_byte = end[1] == b"\r\n" and b"\n" not in start[: end.start()]
    stream.seek(end.end() - is_first_byte)
    found = (_read_text if is_text else _read_binary)(elements, stream.read())
    vertices = np.stack([np.asarray(found["vertex"][axis]) for axis in "xyz"], axis=1)
    triangles = polygons.triangulate(vertices, _indices(found.get("face", {})))
    for strip in _indices(found.get("tristrips", {})):
        triangles = np.concatenate([triangles, polygons.strip(np.array(strip, np.int64))])
    return geometry.mesh(vertices, triangles)


def _indices(element: dict[str, _Column]) -> _Column:
    return next((element[name] for name in _INDICES if name in element), [])


def _header(header: bytes) -> tuple[list[_Element], bool]:
    elements: list[_Element] = []
    order = None
    for line in header.lower().splitlines():
        try:
            match line.decode("latin-1").split():
                case ["format", form, *_]:
                    order = _ORDERS[form]
                case ["element", name, rows] if int(rows) >= 0:
                    elements.append(_Element(name, int(rows), []))
                case ["property", "list", length, kind, name] if order:
                    found = _Property(name, _code(order, kind), _code(order, length))
                    elements[-1].properties.append(found)
                case ["property", kind, name, *_] if order:
                    elements[-1].properties.append(_Property(name, _code(order, kind), None))
                case ["element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            quoted = lines.quote(line.decode("latin-1"))
            raise ValueError(f"its header has the line {quoted}, which is not PLY") from None
    return elements, order == "="


def _code(order: str, kind: str) -> str:
    return "=d" if order == "=" else order + _TYPES[kind]


def _read_binary(elements: list[_Element], data: bytes) -> _Contents:
    found, spare = _read_elements(elements, data)
    rows = len(found["vertex"]["x"])
    if spare and rows > 16 and not spare % rows and any(data[-spare:]):
        raise ValueError(
            f"each vertex has {spare // rows} bytes more than its header says. Export it again"
        )
    return found


def _read_text(elements: list[_Element], text: bytes) -> _Contents:
    """Line breaks do not matter, unless the numbers outnumber what the header declares."""
    try:
        found, spare = _read_elements(elements, _numbers(text))
    except ValueError:
        if (declared := _declared_values(elements, text)) is None:
            raise
    else:
        # Further values would be taken for lists' lengths, and may happen to leave none spare.
        is_even = not any(isinstance(c, list) for named in found.values() for c in named.values())
        if (is_even and not spare) or (declared := _declared_values(elements, text)) is None:
            return found
    return _read_elements(elements, _numbers(declared))[0]


def _declared_values(elements: list[_Element], text: bytes) -> bytes | None:
    """The text without the further values of each line, if each line holds a whole row."""
    rows, kept = map(bytes.split, filter(bytes.strip, text.splitlines())), []
    for element in (element for element in elements if element.properties):
        for _ in range(element.rows):
            words, end = next(rows, []), 0
            for p in element.properties:
                is_length = p.length_code and end < len(words) and words[end].isdigit()
                end += 1 + (int(words[end]) if is_length else 0)
            if end > len(words):
                return None
            kept.append(b" ".join(words[:end]))
    return b"\n".join(kept)


def _numbers(text: bytes) -> bytes:
    """Text as doubles, to be read like a binary file, up to the first word that is no number."""
    numbers = io.BytesIO()
    for block in filter(str.strip, lines.blocks(io.TextIOWrapper(io.BytesIO(text), "latin-1"))):
        try:
            numbers.write(np.fromstring(block, sep=" ").data)
        except ValueError:
            try:
                for word in block.split():
                    numbers.write(struct.pack("=d", lines.number(word)))
            except ValueError:
                break  # too early, if an element then comes out short
    return numbers.getvalue()


def _read_elements(elements: list[_Element], data: bytes) -> tuple[_Contents, int]:
    """Also how many bytes are left over."""
    found, offset = {}, 0
    for element in elements:
        found[element.name], offset = _read_element(element, data, offset)
    return found, len(data) - offset


def _read_element(element: _Element, data: bytes, offset: int) -> tuple[dict[str, _Column], int]:
    """Each property's values, and where the element ends."""
    if not element.rows or not element.properties:
        return {
            p.name: np.empty((0, 3) if p.length_code else 0) for p in element.properties
        }, offset
    # Nearly always, each list has one length throughout, and the rows are an array of records.
    first, end = _read_rows(element, data, offset, 1)
    fields: list[tuple] = []
    for i, (p, (values,)) in enumerate(zip(element.properties, first, strict=True)):
        if p.length_code:
            fields += [(f"length{i}", p.length_code), (str(i), p.code, (len(values),))]
        else:
            fields.append((str(i), p.code))
    fitting = (len(data) - offset) // (end - offset)
    records = np.frombuffer(data, fields, min(element.rows, fitting), offset)
    lengths = [records[name] for name, *_ in fields if name.startswith("length")]
    if not lengths:
        geometry.check_promise(element.rows, fitting, f"{element.name} rows")
    if fitting >= element.rows and all((length == length[0]).all() for length in lengths):
        named = {p.name: records[str(i)] for i, p in enumerate(element.properties)}
        return dict(named), offset + records.nbytes
    columns, end = _read_rows(element, data, offset, element.rows)
    return {
        p.name: column if p.length_code else np.ravel(column)
        for p, column in zip(element.properties, columns, strict=True)
    }, end


def _read_rows(element: _Element, data: bytes, offset: int, rows: int) -> tuple[list[list], int]:
    columns: list[list] = [[] for _ in element.properties]
    for row in range(rows):
        try:
            for column, (_, code, length_code) in zip(columns, element.properties, strict=True):
                if length_code:
                    (length,) = struct.unpack_from(length_code, data, offset)
                    offset += struct.calcsize(length_code)
                    code = f"{code[0]}{int(length)}{code[1]}"
                column.append(struct.unpack_from(code, data, offset))
                offset += struct.calcsize(code)
        except (struct.error, ValueError, OverflowError):
            geometry.check_promise(element.rows, row, f"{element.name} rows")
    return columns, offset
