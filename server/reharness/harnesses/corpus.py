"""`ctx.search`: BM25 over the documents that the manifest's `corpus` names."""

import re
import threading
from collections.abc import Awaitable, Callable, Iterator
from functools import lru_cache
from pathlib import PurePosixPath

import anyio.to_thread

from reharness.core.manifest import Manifest
from reharness.errors import ReharnessError, RunInterrupted
from reharness.harnesses.cases.records import JSON_SUFFIXES, json_records
from reharness.sandbox.contract import CallRefused
from reharness.scoring.text import UNSPACED
from reharness_policies.rules import Tree

Search = Callable[[str, int], Awaitable[list[str]]]
Files = tuple[tuple[str, bytes], ...]

TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
MAX_QUERY_CHARACTERS = 20_000
_TERM = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_building = threading.Lock()


class Index:
    """A BM25 index of the corpus's documents."""

    def __init__(self, documents: list[str]) -> None:
        import bm25s
        from bm25s.stopwords import STOPWORDS_EN

        self._documents = documents
        self._stopwords = frozenset(STOPWORDS_EN)
        terms = [self._terms(document) for document in documents]
        if not any(terms):
            raise ReharnessError("The corpus holds no words. Check `corpus` in harness.toml.")
        self._bm25 = bm25s.BM25()
        self._bm25.index(terms, show_progress=False)

    def search(self, query: str, k: int) -> list[str]:
        """Rank the documents that share a word with the query. Ties keep the corpus's order, so replay holds."""
        if not isinstance(query, str) or not isinstance(k, int) or k < 1:
            raise CallRefused("ctx.search takes a text and a number of documents of at least 1.")
        if not (terms := self._terms(query[:MAX_QUERY_CHARACTERS])):
            return []
        scores = self._bm25.get_scores(terms)
        hits = scores.nonzero()[0]
        return [self._documents[hit] for hit in hits[(-scores[hits]).argsort(kind="stable")[:k]]]

    def _terms(self, text: str) -> list[str]:
        return [term for term in _TERM.findall(text.casefold()) if term not in self._stopwords]


def open_search(tree: Tree, manifest: Manifest) -> Search:
    """Make a revision's `ctx.search`. Its index is built at the first search, and shared where documents are equal."""
    files = corpus_files(tree, manifest)
    threads = anyio.CapacityLimiter(4)  # cases that wait for the index would take all those that tools run on

    async def search(query: str, k: int) -> list[str]:
        try:
            return await anyio.to_thread.run_sync(lambda: index_of(files).search(query, k), limiter=threads)
        except ReharnessError as error:
            raise RunInterrupted(str(error)) from None

    return search


def corpus_files(tree: Tree, manifest: Manifest) -> Files:
    if manifest.corpus is None:
        return ()
    root = PurePosixPath(manifest.corpus)
    if root.as_posix() in tree:
        return ((root.as_posix(), tree[root.as_posix()]),)
    readable = (path for path in tree if path.lower().endswith(JSON_SUFFIXES + TEXT_SUFFIXES))
    if files := tuple((path, tree[path]) for path in sorted(readable) if root in PurePosixPath(path).parents):
        return files
    raise ReharnessError(
        f"The corpus {manifest.corpus!r} names no JSONL, text or Markdown file of the harness. "
        "Correct `corpus` in harness.toml, and check that git does not ignore it."
    )


def index_of(files: Files) -> Index:
    if not files:
        raise CallRefused('ctx.search has no documents. Name them in harness.toml, such as corpus = "docs".')
    with _building:
        return _cached_index(files)


@lru_cache(maxsize=4)
def _cached_index(files: Files) -> Index:
    documents = (document for path, data in files for document in _documents(path, data, alone=len(files) == 1))
    return Index(list(dict.fromkeys(documents)))


def _documents(path: str, data: bytes, alone: bool) -> Iterator[str]:
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError:
        raise ReharnessError(f"{path} in the corpus is not UTF-8. Save it again as UTF-8.") from None
    if path.lower().endswith(JSON_SUFFIXES):
        for place, record in json_records(text, path):
            match record:
                case {"title": str(title), "text": str(body)} if title:
                    yield f"{title}: {body}"
                case {"text": str(body)} | str(body):
                    yield body
                case _:
                    raise ReharnessError(f'{path}, {place}: a document is an object with "text" and perhaps "title".')
        return
    paragraphs = re.split(r"\n\s*\n", text)
    if alone and len(paragraphs) == 1:
        paragraphs = text.split("\n")
    heading = ""
    for paragraph in map(str.strip, paragraphs):
        if marked := re.match(r"#{1,6} +(.*)\n?", paragraph):
            heading, paragraph = f"{marked[1].strip()}: ", paragraph[marked.end() :]
        if paragraph:
            yield heading + paragraph
