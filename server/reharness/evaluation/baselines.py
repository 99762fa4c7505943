"""Fixed harnesses that a revision has to beat."""

from reharness.core.constants import EXAMPLES
from reharness.core.manifest import Manifest
from reharness.errors import ReharnessError
from reharness_policies.rules import Tree

BUILT_IN = ("python_loop", "one_call")


def baseline_tree(name: str, live_tree: Tree, manifest: Manifest) -> dict[str, bytes]:
    """Bind the live tree's entry point to a built-in baseline, or to the `answer` of one of its files."""
    module, _, function = manifest.entrypoint.partition(":")
    stem = module.replace(".", "/")
    places = [f"{root}{stem}{ending}" for root in ("", "src/") for ending in (".py", "/__init__.py")]
    entry = next((path for path in places if path in live_tree), None)
    if not function or entry is None:
        raise ReharnessError(f"The baseline {name} needs an entry point of the form module:function in harness.toml.")
    tree = dict(live_tree)
    if name in BUILT_IN:
        source = (EXAMPLES / "baselines" / f"{name}.py").read_text(encoding="utf-8")
        name = f"{name}_baseline.py"
        tree[name] = source.replace('TASK = ""', f"TASK = {manifest.task!r}").encode()
    elif not name.endswith(".py") or name not in tree:
        raise ReharnessError(f"The baseline {name!r} is not {' or '.join(BUILT_IN)}, nor a Python file of the harness.")
    # Appended, not replaced: the module may also define guards and effects, which the sandbox has to find.
    baseline = name.removeprefix("src/").removesuffix(".py").replace("/", ".")
    bound = "staticmethod(_baseline)" if "." in function else "_baseline"
    tree[entry] += f"\n\nfrom {baseline} import answer as _baseline\n\n{function} = {bound}\n".encode()
    return tree
