"""The file that holds a saved model: a NumPy ``.npz`` archive with a JSON header."""

import json
import os
import secrets
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "alsrec"
VERSION = 2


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
    try:
        with open(draft, "xb") as file:
            if target.exists():  # The file holds histories, and its owner may have hidden them.
                draft.chmod(target.stat().st_mode)
            np.savez(file, header=header, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: str | os.PathLike[str]) -> tuple[int, Any, dict[str, np.ndarray]]:
    """The format's version, and what `write_archive` was given."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(file) as archive:
                is_ours = "header.npy" in archive.namelist()
                arrays = _read_members(archive) if is_ours else {}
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


def _read_members(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    # Checksums come first, so that a damaged shape is not taken as a size to allocate.
    if broken := archive.testzip():
        raise ValueError(f"{broken} fails its checksum")
    arrays = {}
    for name in archive.namelist():
        with archive.open(name) as member:
            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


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
