import pytest
from markdown_it import MarkdownIt

from reharness.core import markdown

PARSER = MarkdownIt().enable("table")


@pytest.mark.parametrize("text", ["@ana", "#12", "www.example.com", "a | b", "`x`", "``", "[a](b)", "<img>", "a\n# b"])
def test_other_peoples_text_stays_one_cell_of_code(text):
    tokens = PARSER.parse(markdown.table(["Title"], [[markdown.inline(text)]]))
    _, cell = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("code_inline", " ".join(text.split()))]


def test_a_block_holds_a_fence_and_a_plain_sentence_needs_no_quotes():
    assert [token.content for token in PARSER.parse(markdown.block("```\n# Title"))] == ["```\n# Title\n"]
    assert markdown.inline("-1.5 points (95% interval); 2 broken.") == "-1.5 points (95% interval); 2 broken."
