"""A domain of tau-bench as a harness, read from a clone of that benchmark. None of its code is run here."""

import ast
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reharness.core.case import Case, ExpectedEffect
from reharness.errors import ReharnessError
from reharness.onboarding.templates.folder import executor_table, write_folder

DOMAINS = ("airline", "retail")
HAND_OVER = "transfer_to_human_agents"
READING = ("get_", "find_", "list_", "search_", "calculate", "think", HAND_OVER)  # every other tool is an effect
FILES = "backend_files"
MAX_TURNS = 31  # the agent's 30 steps run out first


def write_tau_bench_harness(folder: Path, clone: Path, domain: str, model: str, api_base: str | None = None) -> None:
    """Write an agent, the benchmark's back end as the world, and a case for each of its test tasks."""
    if domain not in DOMAINS:
        raise ReharnessError(f"tau-bench has no domain {domain!r}. Choose {' or '.join(DOMAINS)}.")
    if find_spec("tau_bench") or clone.resolve().is_relative_to(folder.resolve()):
        raise ReharnessError(
            "A revision could read the tasks. Keep the clone outside the harness's folder, and do not install it."
        )
    source = clone / "tau_bench" / "envs" / domain
    try:
        copied = {
            f"{FILES}/{path.relative_to(source).as_posix()}": path.read_text(encoding="utf-8")
            for path in sorted([*source.glob("tools/*.py"), *source.glob("data/*.json")])
        }
        copied[f"{FILES}/tau_bench/envs/tool.py"] = (source.parent / "tool.py").read_text(encoding="utf-8")
        copied[f"{FILES}/LICENSE"] = (clone / "LICENSE").read_text(encoding="utf-8")
        tools = [tool for path, text in copied.items() if "/tools/" in path for tool in _tools_in(text)]
        cases = _cases_in((source / "tasks_test.py").read_text(encoding="utf-8"), domain)
        policy = (source / "wiki.md").read_text(encoding="utf-8")
    except (OSError, SyntaxError, ValueError, KeyError) as error:
        raise ReharnessError(f"{clone} is not a clone of sierra-research/tau-bench: {error}") from None
    names = [tool["function"]["name"] for tool in tools]
    executor = executor_table(model, api_base)
    settings = {
        "task": f"Serve the customers of tau-bench's {domain} domain by its policy.",
        "scorer": "scorer.py:score",
        "executor": executor,
        "user": executor | {"max_turns": MAX_TURNS, "leaves_after": [HAND_OVER]},
        "world": {"module": "world.py", "files": [FILES]},
        "limits": {"seconds_per_case": 600, "calls_per_run": 20_000, "cases_at_once": 16},
        "sandbox": {"tools": [f"backend:{name}" for name in names if name.startswith(READING)]},
        "effects": [{"call": f"backend:{name}"} for name in names if not name.startswith(READING)],
    }
    own = {"policy.md": policy, "tools.json": json.dumps(tools, indent=2) + "\n", "backend.py": _stubs(names)}
    write_folder(folder, "tau_bench", settings, cases, copied | own)


def _tools_in(code: str) -> list[Any]:
    described = [n for n in ast.walk(ast.parse(code)) if isinstance(n, ast.FunctionDef) and n.name == "get_info"]
    return [ast.literal_eval(n.value) for f in described for n in f.body if isinstance(n, ast.Return) and n.value]


def _cases_in(code: str, domain: str) -> list[Case]:
    cases = []
    for number, task in enumerate(_calls_of("Task", ast.parse(code))):
        actions = [
            ExpectedEffect(call=ast.literal_eval(action["name"]), arguments=ast.literal_eval(action["kwargs"]))
            for action in _calls_of("Action", task["actions"])
        ]
        case = Case(
            id=f"{domain}-{number}",
            input=None,
            goal=ast.literal_eval(task["instruction"]),
            expected=ast.literal_eval(task["outputs"]) or None,
            reference_calls=[action for action in actions if not action.call.startswith(READING)],
        )
        cases.append(case)
    return cases


def _calls_of(name: str, syntax: ast.AST) -> list[dict[str | None, ast.expr]]:
    """List the keyword arguments of each call of `name`, in the order of the source."""
    calls = [node for node in ast.walk(syntax) if isinstance(node, ast.Call) and ast.unparse(node.func) == name]
    return [{keyword.arg: keyword.value for keyword in call.keywords} for call in calls]


def _stubs(names: list[str]) -> str:
    functions = [f"def {name}(**arguments):\n    raise NotImplementedError\n" for name in names]
    table = "TOOLS = {\n" + "".join(f'    "{name}": {name},\n' for name in names) + "}\n"
    return "\n\n".join(['"""The back end as the agent calls it. The world answers each call."""\n', *functions, table])
