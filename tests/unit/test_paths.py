"""Path logic under both conventions, whichever platform the tests run on."""

import ntpath
import os
import posixpath
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podoba.client.tables import image_resolver
from podoba.extraction.scanning import change_detection
from podoba.indexing.catalog.terms import list_directories
from podoba_core.contracts.errors import OutsideRoots
from podoba_core.contracts.filters import normalize_directory
from podoba_core.media import paths, walk


def use_path_module(monkeypatch, path_module):
    """Make the modules under test use `path_module`, with no link resolved and no file present."""
    overrides = {"realpath": path_module.normpath, "lexists": lambda _: False}
    path = SimpleNamespace(**vars(path_module) | overrides)
    platform_os = SimpleNamespace(**vars(os) | {"path": path, "sep": path_module.sep})
    for module in (paths, walk, change_detection, image_resolver):
        monkeypatch.setattr(module, "os", platform_os)
    return platform_os


@pytest.fixture
def windows(monkeypatch):
    return use_path_module(monkeypatch, ntpath)


@pytest.fixture
def posix(monkeypatch):
    return use_path_module(monkeypatch, posixpath)


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        ("/photos/a b#.jpg", "file:///photos/a%20b%23.jpg"),
        ("/C:/a\\b.jpg", "file:///C%3A/a%5Cb.jpg"),
        ("//server/share/é.jpg", "file:////server/share/%C3%A9.jpg"),
    ],
)
def test_posix_path_keeps_colons_and_backslashes(posix, path, uri):
    assert paths.format_path(path) == path
    assert paths.encode_file_uri(path) == uri
    assert paths.decode_file_uri(uri) == path


def test_posix_backslash_does_not_separate_directories(posix):
    assert not paths.is_under_any("/photos\\a.jpg", ["/photos"])
    assert list_directories("/a\\b/c.jpg") == ["/", "/a\\b"]
    assert normalize_directory("/a\\b/") == "/a\\b"


@pytest.mark.parametrize(
    ("path", "source", "uri"),
    [
        (r"C:\Photos\a b#.jpg", "C:/Photos/a b#.jpg", "file:///C:/Photos/a%20b%23.jpg"),
        ("C:\\", "C:/", "file:///C:/"),
        (r"\\nas\share\é.jpg", "//nas/share/é.jpg", "file:////nas/share/%C3%A9.jpg"),
    ],
)
def test_windows_path_is_stored_with_forward_slashes(windows, path, source, uri):
    assert paths.format_path(path) == paths.format_path(os.fsencode(path)) == source
    assert paths.encode_file_uri(path) == uri
    assert paths.decode_file_uri(uri) == path


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("file://nas/share/a.jpg", r"\\nas\share\a.jpg"),
        ("file://C:/a.jpg", r"C:\a.jpg"),
        ("file:///c%3A/a.jpg", r"c:\a.jpg"),
    ],
)
def test_decode_file_uri_on_windows_accepts_other_spellings(windows, uri, path):
    assert paths.decode_file_uri(uri) == path


@given(
    anchor=st.sampled_from(["C:\\", "\\\\nas\\share\\"]),
    names=st.lists(st.text("aZ 9#%é&", min_size=1, max_size=4), min_size=1, max_size=4),
)
def test_windows_file_round_trips_and_matches_each_ancestor(anchor, names):
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_path_module(monkeypatch, ntpath)
        path = PureWindowsPath(anchor, *names)
        source = paths.format_path(path)
        assert paths.decode_file_uri(paths.encode_file_uri(path)) == str(path)
        assert PureWindowsPath(source) == path
        for directory in map(str, path.parents):
            assert normalize_directory(directory) in list_directories(source)
            assert paths.is_under_any(source, [directory])
            assert paths.is_under_any(str(path), [paths.format_path(directory)])


@pytest.mark.parametrize("path", [r"C:\Photos2\a.jpg", r"D:\Photos\a.jpg", r"s3://bucket/root\a"])
def test_is_under_any_on_windows_rejects_sibling_drive_and_bucket_key(windows, path):
    assert not paths.is_under_any(path, [r"C:\Photos", "s3://bucket/root"])


@pytest.mark.parametrize(
    ("path", "old_directory", "new_directory", "expected"),
    [
        (r"C:\Old\sub\a.jpg", r"C:\Old", r"D:\New", r"D:\New\sub\a.jpg"),
        (r"C:\a.jpg", "C:\\", r"D:\New", r"D:\New\a.jpg"),
        (r"C:\Old\a.jpg", r"C:\Old", "D:\\", r"D:\a.jpg"),
        (r"C:\Old", r"C:\Old", "D:\\", "D:\\"),
        ("C:/Old/a.jpg", "C:/Old", "//nas/share/", "//nas/share/a.jpg"),
    ],
)
def test_rebase_path_on_windows_replaces_directory(
    windows, path, old_directory, new_directory, expected
):
    assert paths.rebase_path(path, old_directory, new_directory) == expected


def test_require_under_roots_on_windows_accepts_only_listed_directories(windows):
    roots = [r"C:\Photos", r"\\nas\share"]
    for location in ("file:///C:/Photos/a.jpg", r"\\nas\share\a.jpg"):
        paths.require_under_roots(location, roots)
    with pytest.raises(OutsideRoots, match=r"C:/Photos/\.\./a\.jpg"):
        paths.require_under_roots(r"C:\Photos\..\a.jpg", roots)


def test_require_under_roots_on_windows_does_not_resolve_unlisted_share(windows):
    resolved_paths = []
    windows.path.realpath = lambda path: resolved_paths.append(path) or path
    with pytest.raises(OutsideRoots):
        paths.require_under_roots("file://other/share/a.jpg", [r"C:\Photos"])
    assert resolved_paths == [r"C:\Photos"]


def test_suffix_on_windows_ignores_dot_in_directory(windows):
    assert walk._get_suffix(r"C:\2020.01\scan") == ""
    assert walk.classify_object_key("2020.01/scan") == "image"


@pytest.mark.timeout(10)
def test_find_detached_directory_on_windows_returns_absent_drive(windows):
    assert change_detection.find_detached_directory(r"E:\Photos\2020", 1, set()) == "E:\\"


@pytest.mark.parametrize("name", ["cats/a.jpg", r"cats\a.jpg", "../Photos/cats/a.jpg"])
def test_image_name_on_windows_resolves_by_suffix_or_relative_path(windows, name):
    images = [
        SimpleNamespace(id=label, source=f"C:/Photos/{label}/a.jpg") for label in ("cats", "dogs")
    ]
    resolver = image_resolver.ImageNameResolver(images)
    assert resolver.resolve_id(name, PureWindowsPath(r"C:\Tables\labels.csv")) == "cats"
