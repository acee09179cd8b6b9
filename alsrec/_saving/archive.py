"""The file that holds a saved model: a NumPy ``.npz`` archive with a JSON header."""

import json
import math
import os
import secrets
import shutil
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT = "alsrec"
VERSION = 2

#: `save` does not compress, and other tools shrink a model by far less than this.
_MOST_INFLATION = 20
_SMALL_BYTES = 2**24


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
            np.savez(file, header=header, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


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


def read_archive(path: str | os.PathLike[str]) -> tuple[int, Any, dict[str, np.ndarray]]:
    """The format's version, and what `write_archive` was given."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(file) as archive:
                is_ours = "header.npy" in archive.namelist()
                arrays = _read_members(archive, os.fstat(file.fileno()).st_size) if is_ours else {}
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


def _read_members(archive: zipfile.ZipFile, file_size: int) -> dict[str, np.ndarray]:
    members, limit = archive.infolist(), max(_MOST_INFLATION * file_size, _SMALL_BYTES)
    if (total := sum(member.file_size for member in members)) > limit:
        raise ValueError(f"its {file_size:,} bytes would inflate to {total:,}")
    # With any other method, zipfile inflates past the size that a member declares.
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed by a method that NumPy does not use")
    if broken := archive.testzip():
        raise ValueError(f"{broken} fails its checksum")
    arrays = {}
    for member in members:
        with archive.open(member) as stream:
            arrays[member.filename.removesuffix(".npy")] = _read_array(stream, member, limit)
    return arrays


def _read_array(stream: IO[bytes], member: zipfile.ZipInfo, limit: int) -> np.ndarray:
    """NumPy allocates what an array declares before it reads, so that is checked first."""
    npy = np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    size = math.prod(shape) * max(dtype.itemsize, 1)
    if size > member.file_size or not all(0 <= length <= limit for length in shape):
        raise ValueError(
            f"{member.filename} declares shape {shape}, but holds {member.file_size:,} bytes"
        )
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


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
