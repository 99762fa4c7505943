"""Lays a revision out on disk, and writes the settings that its sandbox starts from."""

import re
from pathlib import Path, PurePosixPath

from reharness.core.manifest import Executor
from reharness.core.vendors import VENDORS
from reharness.errors import ReharnessError
from reharness.sandbox.backends import Backend, Seatbelt
from reharness.sandbox.contract import Program
from reharness.sandbox.scratch import furnish
from reharness.sandbox.tripwire import with_tripwires
from reharness.sandbox.view import View, tokenizers
from reharness_policies.rules import Tree

MB = 1 << 20
GATEWAY = "http://127.0.0.1:4141"  # see inside/adapt/sockets.py
NO_KEY = "sandbox-placeholder"
SDKS = ("openai", "anthropic", "litellm", "ollama", "agents", "pydantic_ai", "langchain_openai", "langgraph")
SDK_SIGNS = {"gemini": re.compile(rb"genai|GoogleModel|[\"']google[-:]"), "azure": re.compile(rb"Azure\w*OpenAI")}
ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",  # the order of a set would otherwise change a prompt, and defeat replay
    "USER": "agent",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    "no_proxy": "*",
    **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{GATEWAY}/v1"),
    **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), GATEWAY),
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), NO_KEY),
    "REHARNESS_FORWARDED": " ".join(VENDORS),  # see inside/adapt/litellm_calls.py
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
}


def provider_environment(executor: Executor, tree: Tree) -> dict[str, str]:
    """Make up the keys and addresses that an agent's SDKs insist on.

    Only the manifest's providers get them, and those whose SDK the code names: some agents choose by what is set.
    """
    names = {model.model.partition("/")[0] for model in (executor, *executor.routes.values())}
    code = b"\n".join(content for path, content in tree.items() if path.endswith(".py"))
    names |= {vendor for vendor, sign in SDK_SIGNS.items() if sign.search(code)}
    environment: dict[str, str] = {}
    for vendor in (VENDORS[name] for name in sorted(names & VENDORS.keys() - {"openai", "anthropic"})):
        environment |= dict.fromkeys(vendor.key_variables, NO_KEY)
        if vendor.base is None or vendor.api == "ollama":
            environment |= dict.fromkeys(vendor.base_variables, GATEWAY)
    if "azure" in names and executor.api_version:
        environment |= dict.fromkeys(("OPENAI_API_VERSION", "AZURE_API_VERSION"), executor.api_version)
    return environment


def lay_out(
    root: Path, program: Program, view: View, backend: Backend, libraries: list[str] | None
) -> dict[str, object]:
    """Write the revision under `root`, and return the sandbox's settings.

    With `libraries`, the warm process loads only those, and each case imports the revision.
    """
    tree, scratch = root / "tree", root / "scratch"
    tree.mkdir()
    scratch.mkdir()
    for name, content in with_tripwires(program, view.roots).items():
        if not _stays_inside(name):
            raise ReharnessError(f"The revision has a file outside its folder: {name}")
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)
    for name, source in sorted(program.data.items()):
        if _stays_inside(name):
            _link(tree / name, source.resolve())
    furnish(scratch / "warm", tree)
    source_code = b"\n".join(content for name, content in program.tree.items() if name.endswith(".py"))
    words = [word for word in ("await", "responses", *SDKS) if re.search(rf"\b{word}\b".encode(), source_code)]
    if isinstance(backend, Seatbelt):  # its warm process is not confined, so the revision cannot choose what it loads
        libraries = [name for name in SDKS if name in words]
    known = (root, *view.readable, *program.hidden, program.folder)  # these keep their real place, even in /tmp
    return {
        **backend.settings([*view.readable, str(tree), str(scratch / "warm")], view.listable),
        "tree": str(tree),
        "scratch": str(scratch),
        "warm_scratch": str(scratch / "warm"),
        "roots": [str(tree / folder) for folder in view.roots],
        "path": view.path,
        "entrypoint": program.entrypoint,
        "env": {"TIKTOKEN_CACHE_DIR": str(tokenizers()), **program.env},
        "in_tmp": list({match[1] for path in known if (match := re.match(r"(?:/private)?/tmp/([^/]+)", str(path)))}),
        "words": words,
        "libraries": libraries,
        "watched": {
            **dict.fromkeys(program.tools, "tool"),
            **{guard: "guard" for effect in program.effects for guard in effect.guards},
            **{guard.call: "guard" for guard in program.guards},
            **{effect.call: "effect" for effect in program.effects},
        },
        "services": program.services,
        "memory": program.limits.memory_mb * MB,
        "disk": program.limits.disk_mb * MB,
        "processes": program.limits.processes,
    }


def _stays_inside(name: str) -> bool:
    return not name.startswith(("/", "~")) and ".." not in PurePosixPath(name).parts


def _link(place: Path, source: Path) -> None:
    """Show data at its place in the tree. The revision's own files come first."""
    if not place.exists():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(source)
    elif place.is_dir() and source.is_dir() and place.resolve() != source:
        for child in source.iterdir():
            _link(place / child.name, child)
