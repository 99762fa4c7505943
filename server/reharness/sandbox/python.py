from reharness.sandbox.confined import snippet_program
from reharness.sandbox.contract import Program
from reharness.sandbox.launch import open_sandbox
from reharness.sandbox.probe import wait_for


def run_python(code: str, parent: Program | None = None) -> str:
    """Run `ctx.python` in production, on the interpreter and limits of `parent`, and return what it printed."""

    async def run() -> str:
        async with open_sandbox(snippet_program(parent or Program({}, ""))) as sandbox:
            return await sandbox.run_snippet(code)

    return wait_for(run())
