"""A scan suggests a relocation when a directory looks like the copy of an indexed one."""

import os
import shutil
import subprocess

import pytest

from tests.support.images import build_noise_image, write_image
from tests.support.processes import PODOBA_COMMAND, run_cli
from tests.support.relocation import FILE_NAMES, copy_tree, get_counts, index_paths


def get_suggestions(job):
    return [(suggestion.old, suggestion.new) for suggestion in job.suggested_relocations]


def test_index_suggests_relocation_for_copy_and_when_old_disappears(
    empty_collection, old_directory, new_directory
):
    index_paths(empty_collection, old_directory)
    copy_tree(old_directory, new_directory)
    (suggestion,) = empty_collection.index(new_directory).suggested_relocations
    assert (
        suggestion.command
        == f"podoba relocate {old_directory} {new_directory} --collection {empty_collection.name}"
    )
    assert get_suggestions(empty_collection.index(new_directory)) == []
    shutil.rmtree(old_directory)
    assert get_suggestions(empty_collection.index(old_directory)) == [
        (str(old_directory), str(new_directory))
    ]


def test_index_suggests_nothing_for_few_copies_or_deleted_copy(
    empty_collection, old_directory, new_directory, tmp_path
):
    index_paths(empty_collection, old_directory)
    for number, name in enumerate(FILE_NAMES[:2]):
        write_image(tmp_path / "selection" / name, build_noise_image(number))
    assert get_suggestions(empty_collection.index(tmp_path / "selection")) == []
    copy_tree(old_directory, new_directory)
    index_paths(empty_collection, new_directory)
    shutil.rmtree(new_directory)
    assert get_suggestions(empty_collection.index(new_directory)) == []


@pytest.mark.linux
def test_suggestion_with_names_that_are_not_utf8_can_be_passed_back(
    empty_collection, old_directory, tmp_path
):
    write_image(old_directory / os.fsdecode(b"\xe8.jpg"), build_noise_image(5))
    old_directory = old_directory.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    new_directory = tmp_path / os.fsdecode(b"th\xe9")
    index_paths(empty_collection, old_directory)
    ids = {image.id for image in empty_collection.images()}
    copy_tree(old_directory, new_directory)
    (suggestion,) = empty_collection.index(new_directory).suggested_relocations
    assert get_counts(empty_collection.relocate(suggestion.old, suggestion.new)) == {
        "moved": 5,
        "merged": 5,
    }
    assert {image.id for image in empty_collection.images()} == ids
    assert index_paths(empty_collection, new_directory) == {"unchanged": 5}


@pytest.mark.parametrize("name", [b"it's a copy", b"it's caf\xe9"])
@pytest.mark.linux
def test_command_that_index_prints_runs_in_shell(old_directory, tmp_path, name):
    options, new_directory = ("--library", tmp_path / "my library"), tmp_path / os.fsdecode(name)
    run_cli("index", old_directory, "--profile", "fast", *options)
    copy_tree(old_directory, new_directory)
    command = run_cli("index", new_directory, *options).stderr.splitlines()[-1]
    script = f'podoba() {{ {" ".join(PODOBA_COMMAND)} "$@"; }}; {command}'
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout == "0 added, 0 unchanged, 0 failed, 4 moved, 4 merged\n"
