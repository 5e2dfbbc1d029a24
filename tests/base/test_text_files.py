import csv
import gzip
import io
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_harness import UsageError
from estimator_harness.base import text_files
from estimator_harness.base.text_files import check_nesting, parse_json, read_json, read_text
from estimator_harness.commands.installing.requirements import from_file
from estimator_harness.toolkit.csv_tables import csv_text


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "names.txt").write_bytes(content)
        return tmp_path / "names.txt"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_is_read_with_or_without_a_byte_order_mark(saved, encoding):
    for text in ("", "a", "ab", "Möwe\r\nb\n"):
        assert read_text(saved(text.encode(encoding))) == text
    for text in ("", "a", "一猫\n🐈"):
        assert read_text(saved(f"\ufeff{text}".encode(encoding))) == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nMöwe".encode("cp1252"), "line 2 has the byte 0xf6.*Windows-1252"),
        ("一\n二\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("猫\n犬\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("abc".encode("utf-16")[:-1], "damaged"),
        (gzip.compress(b"a"), "binary"),
        (b"\0", "binary"),
        (b"\x05\0\0\0\0\0\0\0", "binary"),
    ],
    ids=["cp1252", "swapped", "no mark", "cut", "gzip", "zero", "record"],
)
def test_what_cannot_be_read_for_certain_is_refused_by_name(saved, content, message):
    for read in (read_text, read_json, lambda path: list(from_file(path))):
        with pytest.raises(UsageError, match=f"names.txt .*{message}") as error:
            read(saved(content))
        assert str(error.value).count("names.txt") == 1


def read_from_a_pipe(content):
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    try:
        return read_text(Path(f"/dev/fd/{reader}"))
    finally:
        os.close(reader)


def test_files_and_pipes_are_read_up_to_the_limit(saved, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 10)
    for read in (read_from_a_pipe, lambda content: read_text(saved(content))):
        assert read(b"a" * 10) == "a" * 10
        with pytest.raises(UsageError, match="over 10 B, the limit"):
            read(b"a" * 11)


def test_nesting_has_a_stated_limit(saved):
    assert parse_json("[" * 100 + "]" * 100)
    for depth in (101, 200_000):
        with pytest.raises(UsageError, match=r"names\.txt .* more than 100 levels"):
            read_json(saved(b"[" * depth + b"]" * depth))
    endless = []
    endless += [endless, endless]  # YAML's aliases can make such a list.
    with pytest.raises(ValueError, match="more than 100 levels"):
        check_nesting(endless)


def test_a_formula_is_made_inert_and_a_number_is_not():
    formulas = ["=1+1", "+a", "-a", "@a", " =a", "\ta", "-1+1"]
    assert csv_text([formulas]) == ",".join(f"'{cell}" for cell in formulas) + "\n"
    assert csv_text([[-1, "-0.5", "-1e-05", "a=b", None]]) == "-1,-0.5,-1e-05,a=b,\n"


@given(st.lists(st.lists(st.text('a=,"\r\n é').map("x{}".format), min_size=1, max_size=2), max_size=2))
def test_any_other_cell_is_read_back_as_it_was(rows):
    assert list(csv.reader(io.StringIO(csv_text(rows), newline=""))) == rows
