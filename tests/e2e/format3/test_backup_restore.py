"""Format 3 backups are converted on restore, and altered ones are rejected."""

import hashlib
import io
import tarfile

import pytest

from podoba_core.contracts.errors import Invalid
from tests.support.format3_migration import dump_catalog
from tests.support.processes import run_cli


def test_restore_of_format3_backup_works_on_the_command_line(old_library):
    run_cli("restore", old_library.parent / "backup.tar", library=old_library.parent / "new")
    assert dump_catalog(old_library.parent / "new")[0] == {"default": 6, "other": 1}


def test_restore_of_format3_backup_works_over_http_and_celery(old_library, cluster_client):
    names = cluster_client.restore(old_library.parent / "backup.tar")
    try:
        assert [cluster_client.collection(name).status().images for name in names] == [6, 1]
    finally:
        for name in names:
            cluster_client.collection(name).drop()


@pytest.mark.parametrize(
    ("has_valid_checksum", "message"), [(False, "damaged"), (True, "malformed")]
)
def test_restore_of_altered_format3_backup_is_refused(
    old_library, library, has_valid_checksum, message
):
    altered_path, checksum = old_library.parent / "altered.tar", hashlib.sha256()
    with (
        tarfile.open(old_library.parent / "backup.tar") as backup,
        tarfile.open(altered_path, "w") as altered,
    ):
        for member in backup:
            content = backup.extractfile(member).read().replace(b'"record"', b'"recorx"')
            if member.name == "sha256" and has_valid_checksum:
                content = checksum.hexdigest().encode()
            checksum.update(member.name.encode() + content)
            altered.addfile(member, io.BytesIO(content))
    with pytest.raises(Invalid, match=message):
        library.restore(altered_path)
    assert library.collections() == []
