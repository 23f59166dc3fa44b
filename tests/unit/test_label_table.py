"""Reading of label tables, and matching of their rows to images."""

import pytest

from podoba.client.tables.label_table import LabelTable
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.errors import Invalid

IMAGES = [
    ImageInfo(id="a", source="/photos/one/kočka.jpg"),
    ImageInfo(id="b", source="/photos/one/b.jpg"),
    ImageInfo(id="c", source="/photos/two/b.jpg"),
]


def read_labels(directory, content):
    """Write `content` as a table. Return its labels by image id, and its failures' messages."""
    table_path = directory / "labels.csv"
    table_path.write_bytes(content.encode() if isinstance(content, str) else content)
    changes, failures = LabelTable(table_path).build_changes(IMAGES)
    labels_by_id = {change.id: change.labels for change in changes}
    return labels_by_id, [failure.error for failure in failures]


@pytest.mark.parametrize(
    "content",
    [
        "file,labels\nkočka.jpg,cat;pet\ntwo/b.jpg,dog\n",
        "\ufeffFile;Labels\r\nkočka.jpg;cat, pet\r\n;\r\ntwo\\b.jpg;dog",
        'My labels\n\nnote\tFile name\tTags\nx\t kočka.jpg \t"cat|pet"\n\t./two/b.jpg\tdog\n',
        "label,path\ncat,koc\u030cka.jpg\npet,kočka.jpg\ndog,/photos/two/b.jpg,,\n",
    ],
    ids=["plain", "semicolons", "title-and-tabs", "reordered-columns"],
)
def test_read_spreadsheet_variant_returns_same_labels(tmp_path, content):
    assert read_labels(tmp_path, content) == ({"a": ["cat", "pet"], "c": ["dog"]}, [])


def test_read_with_ambiguous_or_unknown_file_reports_failure(tmp_path):
    labels_by_id, messages = read_labels(tmp_path, "file,labels\nb.jpg,dog\nz.jpg,dog\n")
    assert labels_by_id == {}
    causes = [message.split("but ")[1] for message in messages]
    assert causes == ["it matches 2 images", "no such image is indexed"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("kočka.jpg,cat\n", "needs a header"),
        ("file,labels\nkočka.jpg,cat\n".encode("cp1250"), "CSV UTF-8"),
        ("file,labels\nb.jpg,cat,pet\n", "line 2"),
        ('file,labels\nb.jpg,"cat\nc.jpg,dog\nd.jpg,eel\n', "quote is not closed"),
    ],
)
def test_read_malformed_table_raises_with_cause(tmp_path, content, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        read_labels(tmp_path, content)
