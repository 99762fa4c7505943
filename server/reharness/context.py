"""`ctx` in production. Importing this loads nothing heavy, since every import of the package passes here."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from reharness.core.manifest import Manifest
    from reharness.harnesses.corpus import Files


class Context:
    """What the sandbox gives a harness as `ctx`, with no store, budget or replay. Safe to share between threads."""

    def __init__(self, folder: Path, manifest: "Manifest", corpus: "Files") -> None:
        self._folder, self._manifest, self._corpus = folder, manifest, corpus

    @classmethod
    def load(cls, path: str | Path = "harness.toml") -> Self:
        """Load a harness from its harness.toml, or from its folder."""
        from reharness.core.manifest import MANIFEST, load_manifest
        from reharness.errors import ReharnessError
        from reharness.harnesses.corpus import corpus_files
        from reharness.harnesses.revisions.listing import list_files

        path = Path(path).expanduser().absolute()
        if path.name != MANIFEST and not path.is_dir():
            raise ReharnessError(f"{path} is neither a {MANIFEST} nor a folder.")
        folder = path if path.is_dir() else path.parent
        manifest = load_manifest(folder)
        root = manifest.corpus
        files = [file for file in list_files(folder, manifest) if Path(file).is_relative_to(root)] if root else []
        return cls(folder, manifest, corpus_files({file: (folder / file).read_bytes() for file in files}, manifest))

    def llm(self, prompt: str | list[dict[str, Any]], **options: Any) -> str:
        """Ask the executor, with a text or Chat Completions messages. Provider faults are retried."""
        from reharness.gateway.direct_call import ask

        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return ask(self._folder, self._manifest.executor, {**options, "messages": messages})

    def search(self, query: str, k: int = 5) -> list[str]:
        """Find the `k` documents of the manifest's corpus that best fit the query."""
        from reharness.harnesses.corpus import index_of

        return index_of(self._corpus).search(query, k)

    def python(self, code: str) -> str:
        """Run code in the sandbox, under the manifest's interpreter and limits, and return what it printed."""
        from reharness.sandbox.contract import Program
        from reharness.sandbox.python import run_python

        python = self._manifest.sandbox.python
        parent = Program({}, "", self._manifest.limits, self._folder / python if python else None, folder=self._folder)
        return run_python(code, parent)
