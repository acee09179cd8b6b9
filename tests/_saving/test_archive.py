import io
import os
import stat
import zipfile

import numpy as np
import pytest

from alsrec._saving.archive import read_archive, write_archive

as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs to give files away")


def access(path):
    return path.stat().st_uid, path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)


def owned_by_another(folder, mode):
    (path := folder / "model").touch()
    os.chown(path, 1234, 5678)
    path.chmod(mode)
    return path


@as_root
def test_a_replaced_file_keeps_its_owner_group_and_mode_but_not_its_time(tmp_path):
    path = owned_by_another(tmp_path, 0o640)
    os.utime(path, (0, 0))
    write_archive(path, "new", {})
    assert (access(path), read_archive(path)[1]) == ((1234, 5678, 0o640), "new")
    assert path.stat().st_mtime > 0


@as_root
@pytest.mark.parametrize(
    ("is_member", "old", "new"),
    [(True, 0o640, 0o640), (False, 0o640, 0o600), (False, 0o604, 0o600), (False, 0o664, 0o644)],
)
def test_a_file_that_cannot_keep_its_owners_gains_no_readers(
    is_member, old, new, tmp_path, monkeypatch
):
    def chown(path, owner, group, real=os.chown):
        if owner != -1 or not is_member:
            raise PermissionError
        real(path, owner, group)

    path = owned_by_another(tmp_path, old)
    monkeypatch.setattr(os, "chown", chown)
    write_archive(path, None, {})
    assert access(path) == (0, 5678 if is_member else os.getegid(), new)


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    write_archive(tmp_path / "model", None, {})
    (tmp_path / "plain").touch()
    assert access(tmp_path / "model") == access(tmp_path / "plain")


@pytest.mark.parametrize(
    ("dtype", "shape"), [("<f4", (10**14,)), ("<f4", (10**14, 0)), ("|V0", (10**7, 10**7))]
)
def test_an_array_that_is_declared_but_absent_is_refused(dtype, shape, tmp_path):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    write_archive(path := tmp_path / "model", None, {})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("factors.npy", header.getvalue())
    with pytest.raises(ValueError, match=r"factors\.npy declares shape"):
        read_archive(path)


def test_a_compressed_file_is_read_unless_it_inflates_hugely(tmp_path):
    write_archive(path := tmp_path / "model.npz", None, {})
    with np.load(path) as archive:
        header = archive["header"]
    np.savez_compressed(path, header=header, factors=np.arange(1000))
    np.testing.assert_array_equal(read_archive(path)[2]["factors"], np.arange(1000))
    np.savez_compressed(path, header=header, factors=np.zeros(2**25, np.uint8))
    with pytest.raises(ValueError, match="would inflate"):
        read_archive(path)
