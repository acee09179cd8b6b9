"""The file that holds a saved model: a NumPy ``.npz`` archive with a JSON header."""

import json
import math
import os
import secrets
import shutil
import struct
import zipfile
from contextlib import suppress
from functools import partial
from mmap import ACCESS_COPY, mmap
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT = "alsrec"
VERSION = 2

#: `save` does not compress, and other tools shrink a model by far less than this.
_MOST_INFLATION = 20
_SMALL_BYTES = 2**24

#: Each array starts on a cache line, as its header does: NumPy pads that to a multiple of this.
_ALIGNMENT = 64
#: What precedes a member in a ZIP file. It ends in the lengths of the name and the extra fields.
_LOCAL_HEADER = struct.Struct("<26xHH")
#: An extra field begins with its kind and length. Readers skip a kind that they do not know.
_EXTRA_FIELD, _PADDING, _ZIP64_FIELD_SIZE = struct.Struct("<HH"), 0x4C41, 20


def as_bytes(value: Any) -> np.ndarray:
    """JSON text in an array, which needs no pickle."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_bytes(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def write_archive(path: str | os.PathLike[str], model: Any, arrays: dict[str, Any]) -> None:
    """Write JSON-like `model` and `arrays`. Whatever happens, `path` is the old file or the new."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is not a regular file. Give the name of a file.")
    header = as_bytes({"format": FORMAT, "version": VERSION, "model": model})
    draft = target.with_name(f".alsrec-{secrets.token_hex(8)}.tmp")
    replaces = target.exists()  # The file holds histories, and its owner may have hidden them.
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if replaces else 0o666)) as file:
            if replaces:
                _copy_access(target, draft)
            _write_members(file, {"header": header} | arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_members(file: IO[bytes], arrays: dict[str, np.ndarray]) -> None:
    """As `numpy.savez` does, but aligned, so that kernels can read the arrays where they lie."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            start = file.tell() + _LOCAL_HEADER.size + len(member.filename.encode())
            gap = -(start + _EXTRA_FIELD.size + _ZIP64_FIELD_SIZE) % _ALIGNMENT
            member.extra = _EXTRA_FIELD.pack(_PADDING, gap) + bytes(gap)
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)


def _copy_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group and permissions of `old`, or else no more readers than it had."""
    wanted, made = old.stat(), new.stat()
    if made.st_gid != wanted.st_gid:
        with suppress(OSError):
            os.chown(new, -1, wanted.st_gid)
    if new.stat().st_gid == wanted.st_gid:
        shutil.copystat(old, new)  # With any access control list.
    else:  # People move between "group" and "others", so each gets only what both had.
        shared = wanted.st_mode & (wanted.st_mode >> 3) & 0o7
        new.chmod(wanted.st_mode & 0o700 | shared << 3 | shared)
    if made.st_uid != wanted.st_uid:
        with suppress(OSError):
            os.chown(new, wanted.st_uid, -1)


def read_archive(
    path: str | os.PathLike[str], mapped: bool = False
) -> tuple[int, Any, dict[str, np.ndarray]]:
    """The format's version, and what `write_archive` was given.

    If `mapped`, the arrays are views of the file, whose checksums are not read. A write to one of
    them goes to a private copy of that page.
    """
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(file) as archive:
                is_ours = "header.npy" in archive.namelist()
                arrays = _read_members(archive, file, mapped) if is_ours else {}
            header = dict(from_bytes(arrays.pop("header"))) if is_ours else {}
        except MemoryError:
            raise
        except Exception as error:  # zipfile has no one type for what damage can cause.
            raise damaged(path, error) from error
    if header.get("format") != FORMAT:
        raise _foreign(path)
    if header.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {header.get('version')}, but this release of alsrec reads "
            f"versions up to {VERSION}. Upgrade alsrec."
        )
    return header["version"], header.get("model"), arrays


def _read_members(archive: zipfile.ZipFile, file: IO[bytes], mapped: bool) -> dict[str, np.ndarray]:
    file_size = os.fstat(file.fileno()).st_size
    members, limit = archive.infolist(), max(_MOST_INFLATION * file_size, _SMALL_BYTES)
    if (total := sum(member.file_size for member in members)) > limit:
        raise ValueError(f"its {file_size:,} bytes would inflate to {total:,}")
    # With any other method, zipfile inflates past the size that a member declares.
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed by a method that NumPy does not use")
    if not mapped and (broken := archive.testzip()):
        raise ValueError(f"{broken} fails its checksum")
    pages, arrays = mmap(file.fileno(), 0, access=ACCESS_COPY) if mapped else None, {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        with archive.open(member) as stream:
            shape, is_fortran, dtype = _read_array_header(stream, member, limit)
            if pages is None or member.compress_type != zipfile.ZIP_STORED or name == "header":
                stream.seek(0)
                arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
            else:
                array = np.frombuffer(
                    pages, dtype, math.prod(shape), _start(pages, member) + stream.tell()
                )
                arrays[name] = array.reshape(shape, order="F" if is_fortran else "C")
    return arrays


def _read_array_header(
    stream: IO[bytes], member: zipfile.ZipInfo, limit: int
) -> tuple[tuple[int, ...], bool, np.dtype]:
    """NumPy allocates what an array declares before it reads, so that is checked first."""
    npy = np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    size = stream.tell() + math.prod(shape) * max(dtype.itemsize, 1)
    if size != member.file_size or not all(0 <= length <= limit for length in shape):
        raise ValueError(
            f"{member.filename} declares shape {shape}, but holds {member.file_size:,} bytes"
        )
    return shape, is_fortran, dtype


def _start(pages: mmap, member: zipfile.ZipInfo) -> int:
    """Where in the file a member's own bytes begin."""
    lengths = _LOCAL_HEADER.unpack_from(pages, member.header_offset)
    return member.header_offset + _LOCAL_HEADER.size + sum(lengths)


def damaged(path: str | os.PathLike[str], error: Exception) -> ValueError:
    return ValueError(
        f"{path} is cut off or damaged ({type(error).__name__}: {error}). "
        "Copy or save the model again."
    )


def _foreign(path: str | os.PathLike[str]) -> ValueError:
    return ValueError(
        f"{path} is not a file that alsrec.save wrote. A pickle that you trust opens with "
        "pickle.load or joblib.load."
    )
