import base64
import gzip
import html
import io
import json
import lzma
import pickle
import sqlite3
import zipfile
import zlib
from contextlib import closing
from urllib.parse import quote

import pytest
import yaml

from reharness.core.case import Case
from reharness.errors import ReharnessError
from reharness.harnesses.cases.quoting import HiddenQuestions
from reharness.harnesses.revisions.trees import tree_of
from tests.support import one_call


def questions(hidden, feedback=()):
    splits = {"heldout": hidden, "feedback": feedback}
    return HiddenQuestions([Case(id=str(x), input=x, split=split) for split, inputs in splits.items() for x in inputs])


def spreadsheet(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<si><t>{html.escape(text)}</t></si>")
    return file.getvalue()


def database(text):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t AS SELECT 'id' a, ? b, 'answer' c", [text])
        return connection.serialize()


def table(text, form):
    pyarrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip(f"pyarrow.{form}")
    write = writer.write_table if form == "parquet" else writer.write_feather
    write(pyarrow.table({"turns": [[{"text": text * 20}]]}), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


FORMS = {
    "parquet": lambda text: table(text + " ", "parquet"),
    "feather": lambda text: table(text + " ", "feather"),
    "json in json": lambda text: json.dumps(json.dumps([text])).encode(),
    "python": lambda text: ascii([text]).encode(),
    "csv": lambda text: ('7,"' + text.replace('"', '""') + '",x').encode(),
    "wrapped yaml": lambda text: yaml.dump([text], width=10, allow_unicode=True).encode(),
    "html": lambda text: f"<td>{html.escape(text)}</td>".encode("ascii", "xmlcharrefreplace"),
    "url": lambda text: f"GET /?q={quote(text)}".encode(),
    "capitals": lambda text: text.upper().encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "gb18030": lambda text: text.encode("gb18030"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "xz": lambda text: lzma.compress(text.encode()),
    "base64": lambda text: b"X = '''" + base64.encodebytes(gzip.compress(text.encode())) + b"'''",
    "pickle": lambda text: pickle.dumps([text]),
    "spreadsheet": spreadsheet,
    "database": database,
}


@pytest.mark.parametrize("form", FORMS)
def test_one_long_question_is_found_in_any_form(form):
    texts = ['What\'s "Plus" & Basic for?\nSay why.', "Où est la salle 12, svp?", "Сколько стоит отмена заказа?"]
    for text in (*texts, "取消这项服务需要支付多少费用？"):
        assert questions([text]).cases_in(FORMS[form](text)) == [text]
        assert not questions([text]).cases_in(FORMS[form](text[::-1]))


@pytest.mark.parametrize(
    ("text", "encoding"), [("Où est la salle 12, svp?", "cp1252"), ("Где мой заказ номер 12?", "cp1251")]
)
def test_a_code_page_hides_nothing(text, encoding):
    assert questions([text]).cases_in(text.encode(encoding))


def test_short_questions_count_only_together_and_keys_only_in_a_case_file():
    sums = questions([f"{n} * 37" for n in range(100, 110)])
    assert sums.cases_in(b"100 * 37\t3700\n101*37\t3737\n102 * 37\t3774")
    assert not sums.cases_in(b"100 * 37, 101 * 37, 1102 * 37, 103 37")
    orders = questions([f"ORD-{n}" for n in range(5)])
    assert not orders.cases_in(b"id,status\nORD-1,sent\nORD-2,sent\nORD-3,lost")
    assert orders.cases_in(b"input,expected\nORD-1,sent\nORD-2,sent\nORD-3,lost")


def test_what_is_public_or_only_context_is_no_question():
    passage, shared = (
        "The ferry leaves at 14:35 on every day of the week.",
        "Answer in as few words as you can, please?",
    )
    asked = [
        {"context": passage, "system": shared, "question": "When does the ferry leave?"},
        "What is the price of item",
    ]
    hidden = questions(asked, [{"system": shared, "question": "What is the price of item 7?"}])
    assert not hidden.cases_in(f"{passage} {shared} What is the price of item 7?".encode())
    assert hidden.cases_in(b"Q: When does the ferry leave? A: 14:35")


def test_a_broken_archive_is_read_as_far_as_it_goes():
    hidden = questions(["When does the ferry leave?"])
    assert not any(hidden.cases_in(start + b"junk") for start in (b"PK\3\4", b"\x1f\x8b", b"BZh", b"\xfd7zXZ"))


def test_a_pdf_is_searched():
    pytest.importorskip("pypdfium2")
    page = zlib.compress(b"BT /F 9 Tf 9 50 Td [(When does the fe) 20 (rry)] TJ 0 -12 Td (leave?) Tj ET")
    pdf = (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj 2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents 4 0 R"
        b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream endobj trailer<</Root 1 0 R>>"
    ) % (len(page), page)
    assert questions(["When does the ferry leave?"]).cases_in(pdf)
    assert not questions(["When does the bus leave?"]).cases_in(pdf)


def test_a_file_that_cannot_be_searched_is_served_only_as_data(app, make_harness):
    hidden, packed = one_call.cases(2, "heldout"), b"(\xb5/\xfd packed"
    harness = make_harness({"agent.py": one_call.READS_ANY_FILE, "a.zst": packed, "b.pdf": b"%PDF-1.4"}, hidden)
    assert list(tree_of(app, harness, None)) == ["agent.py"]
    with pytest.raises(ReharnessError, match="Zstandard cannot be searched"):
        make_harness(one_call.reading("a.zst", packed), hidden)
    make_harness(one_call.reading("a.zst", packed), hidden, '[sandbox]\ndata = ["a.zst"]')


def test_the_start_of_a_document_in_base64_does_not_make_a_text_unsearchable():
    hidden = HiddenQuestions([Case(id="a", input="What is the fee for a wire?", split="heldout")])
    assert hidden.cases_in(b'EXAMPLE = "JVBERi0xLjQKJeLjz9MKMSAwIG9iago8PA..."') == []
