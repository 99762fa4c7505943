"""The program behind `ctx.python`."""

import ast
import contextlib
import io

MAX_CHARACTERS = 100_000


def run(code: str) -> str:
    """Run code, and return what it printed with the value of a last expression or the exception, as a console would."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        try:
            syntax = ast.parse(code, "<code>")
            last = syntax.body[-1:] if syntax.body and isinstance(syntax.body[-1], ast.Expr) else []
            names = {"__name__": "__main__"}
            exec(compile(ast.Module(syntax.body[: len(syntax.body) - len(last)], []), "<code>", "exec"), names)
            exec(compile(ast.Interactive(last), "<code>", "single"), names)
        except SystemExit:
            pass
        except BaseException as error:
            print(f"{type(error).__name__}: {error}")
    text = printed.getvalue().rstrip("\n")
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "\n[cut: the output went on]"
