import csv
import io

import pytest

from nightrounds.spreadsheet import csv_bytes


def cells(content, **dialect):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), **dialect))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\tx", "\r=1", "  =1", "\uff1d1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert cells(csv_bytes([text], [[text]])) == [["'" + text]] * 2


def test_numbers_and_ordinary_text_are_unchanged():
    assert cells(csv_bytes("abcd", [[-1.5, None, 'say "a, b"\nc', "007"]]))[1] == ["-1.5", "", 'say "a, b"\nc', "007"]


def test_a_semicolon_in_the_first_cell_starts_no_new_one():
    assert cells(csv_bytes(["id"], [["a;=1+1"]]), delimiter=";")[1] == ["a;=1+1"]


def test_only_accents_bring_a_byte_order_mark():
    assert csv_bytes(["José"], []).startswith(b"\xef\xbb\xbf")
    assert csv_bytes(["id"], []) == b'"id"\r\n'
