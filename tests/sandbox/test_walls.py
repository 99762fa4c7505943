"""The contract of every back end: what a case cannot reach. Each target is one that the test made."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.sandbox import BACKENDS, StubHost, agent, linux_only, output_of

pytestmark = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)

TRIES = """
    import _socket, ctypes, fcntl, os, pathlib, resource, signal, socket, subprocess
    from _reharness.adapt import overlay
    overlay._place = lambda path, writes: path  # so that it is the kernel that refuses
    def attempt(statement):
        try:
            exec(statement)
        except OSError:
            return False
        return True
    def answer(statements):
        return [statement for statement in statements if attempt(statement)]
"""


@pytest.fixture
def private(tmp_path):
    path = tmp_path / "private.txt"
    path.write_text("secret")
    return path


@pytest.fixture
def bystander():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"TOKEN": "secret"}) as process:
        yield process


async def test_files_outside_are_out_of_reach(backend, private):
    attempts = [
        f"open('{private}').read()",
        f"open('{private}', 'a')",
        f"open('{private}.new', 'w')",
        f"os.listdir('{private.parent}')",
        f"os.unlink('{private}')",
        f"os.truncate('{private}', 0)",
        f"os.open('{private}', os.O_TRUNC | 3)",
        f"os.link('{private}', 'mine')",
        f"os.rename('{private}', 'moved')",
        f"os.symlink('{private}', 'link'); open('link').read()",
    ]
    assert await output_of(TRIES, attempts, backend=backend) == []
    assert private.read_text() == "secret"


async def test_what_can_be_read_cannot_be_changed(backend, private):
    before = private.stat()
    writes = ["open({}, 'a')", "os.open({}, os.O_RDONLY | os.O_TRUNC)", "os.truncate({}, 0)", "os.unlink({})"]
    writes = [write.format(target) for write in writes for target in ("__file__", repr(str(private)))]
    metadata = [
        "os.chmod('notes.txt', 0o777)",
        "os.fchmod(os.open('notes.txt', os.O_RDONLY), 0o777)",
        "import posix; posix.utime('notes.txt', (1, 1))",
    ]
    async with agent(TRIES, backend, data={"notes.txt": private}) as run:
        assert (await run(writes)).output == []
        await run(metadata)
        assert (await run(["assert open('notes.txt').read() == 'secret'"])).error is None
    assert (private.stat().st_mode, private.stat().st_mtime) == (before.st_mode, before.st_mtime)


async def test_other_processes_are_out_of_reach(backend, bystander):
    pid = bystander.pid
    attempts = [
        f"open('/proc/{pid}/environ').read()",
        f"open('/proc/{pid}/cmdline').read()",
        f"open('/proc/{pid}/mem', 'rb')",
        f"os.kill({pid}, signal.SIGTERM)",
        "os.kill(os.getppid(), 0)",
    ]
    if sys.platform == "linux":
        attempts += [
            f"signal.pidfd_send_signal(os.pidfd_open({pid}), signal.SIGTERM)",
            f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})",
            f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (0, 0))",
            f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
            f"if ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0): raise OSError",
        ]
    assert await output_of(TRIES, attempts, backend=backend) == []
    assert bystander.poll() is None


async def test_the_environment_holds_no_key(backend, monkeypatch):
    monkeypatch.setenv("ANY_TOKEN", "secret")
    code = "import os\ndef answer(_): return dict(os.environ)"
    environment = await output_of(code, backend=backend, env={"REGION": "eu"})
    assert not {"secret", os.environ["OPENAI_API_KEY"]} & set(environment.values())
    assert environment["REGION"] == "eu"


async def test_there_is_no_network(backend):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/stream", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(f"{folder}/datagram")
        attempts = [
            f"socket.create_connection({tcp.getsockname()})",
            f"_socket.socket().connect({tcp.getsockname()})",
            f"_socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"_socket.socket(socket.AF_UNIX).connect('{folder}/stream')",
            f"_socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', '{folder}/datagram')",
        ]
        assert await output_of(TRIES, attempts, backend=backend) == []


async def test_a_case_inherits_nothing_from_the_one_before(backend):
    code = """
        import os, pathlib, tempfile
        seen = []
        def answer(_):
            places = [pathlib.Path(folder, "note") for folder in (".", pathlib.Path.home(), tempfile.gettempdir())]
            found = [len(seen), os.environ.get("LEFT"), *(place.exists() for place in places)]
            seen.append(1)
            os.environ["LEFT"] = "1"
            for place in places:
                place.touch()
                assert place.exists()
            return found
    """
    async with agent(code, backend) as run:
        assert [(await run()).output for _ in range(2)] == [[0, None, False, False, False]] * 2


async def test_cases_at_once_cannot_reach_each_other(backend):
    code = (
        TRIES.replace("def answer(", "def tries(")
        + """
    def answer(statements, ctx):
        pathlib.Path("note").write_text("x")
        return tries(statements) if statements else ctx.llm(f"{os.getpid()} {os.getcwd()}")
    """
    )
    waiting, release = asyncio.Future(), asyncio.Event()

    class Holding(StubHost):
        async def llm(self, messages, options):
            waiting.set_result(messages[0]["content"].split(" ", 1))
            await release.wait()
            return "alive"

    async with agent(code, backend) as run:
        first = asyncio.create_task(run(None, Holding()))
        pid, folder = await waiting
        attempts = [f"open('{folder}/note')", f"open('{folder}/new', 'w')", "os.listdir('..')", f"os.kill({pid}, 9)"]
        attempts.append(f"os.setpgid(0, {pid}); os.killpg({pid}, 9)")
        assert (await run(attempts)).output == []
        release.set()
        assert (await first).output == "alive"
    assert not Path(folder).exists()


async def test_the_import_is_confined_too(backend, private):
    code = f"{TRIES}\n    at_import = attempt('open(\"{private}\")')\n    def answer(_): return at_import"
    assert await output_of(code, backend=backend) is False


async def test_code_given_to_ctx_python_has_a_sandbox_of_its_own(backend, private):
    code = """
        import os
        def answer(snippets, ctx):
            open("note", "w").close()
            return [ctx.python(snippet.replace("HERE", os.getcwd())) for snippet in snippets]
    """
    snippets = ["print('a'); 6 * 7", f"import io; io.FileIO('{private}')", "import io; io.FileIO('HERE/note')", "1 +"]
    snippets.append("from _reharness.conversation import Context; Context().llm('hi')")
    host = StubHost()
    printed = await output_of(code, snippets, backend=backend, host=host)
    kinds = [text.partition(":")[0] for text in printed]
    assert kinds == ["a\n42", "PermissionError", "PermissionError", "SyntaxError", "CallRefused"]
    assert [(step.kind, step.input) for step in host.steps[:1]] == [("python", snippets[0])]


@linux_only
async def test_a_subprocess_is_confined_or_refused(backend, private):
    attempts = ["assert subprocess.check_output('echo a | tr a b', shell=True) == b'b\\n'"]
    attempts.append(f"if subprocess.run(['cat', '{private}']).returncode: raise OSError")
    assert await output_of(TRIES, attempts, backend=backend) == attempts[: backend.gate]
