"""What the sandbox notes for the comparison with live."""

import pytest

from tests.support.sandbox import StubHost, linux_only, run_once


async def steps_of(body, turns=()):
    host = StubHost()
    outcome = await run_once(f"import asyncio, io, os, subprocess, sys\ndef answer(_):\n    {body}", "", host, turns)
    assert outcome.error is None
    return [(step.kind, step.name, step.input) for step in host.steps]


@linux_only
@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("subprocess.run('echo a b', shell=True, stdout=sys.stdout)", ["echo a b"]),
        ("subprocess.run([b'echo', 'a', 'b'], executable='/bin/echo', close_fds=False)", ["echo", "a", "b"]),
        ("os.system('echo a b')", ["echo a b"]),
        ("os.popen('echo a b').read()", ["echo a b"]),
        ("os.spawnv(os.P_WAIT, '/bin/echo', ['echo', 'a', 'b'])", ["echo", "a", "b"]),
        ("os.waitpid(os.posix_spawn('/bin/echo', ['echo', 'a', 'b'], {}), 0)", ["echo", "a", "b"]),
        (
            "async def start(): await (await asyncio.create_subprocess_shell('echo a b')).wait()\n    return start()",
            ["echo a b"],
        ),
    ],
)
async def test_a_process_is_noted_once_however_it_is_started(body, command):
    assert await steps_of(body) == [("process", "echo a", {"command": command})]


@linux_only
async def test_its_name_holds_no_path_that_differs_from_case_to_case():
    assert (await steps_of("subprocess.run(['/bin/ls', os.getcwd()])"))[0][1] == "ls"


async def test_a_library_that_asks_about_the_machine_takes_no_action():
    assert await steps_of("import platform; return platform.processor()") == []


@linux_only
async def test_nor_does_starting_an_mcp_server():
    body = """from mcp import StdioServerParameters, stdio_client
    async def start():
        async with stdio_client(StdioServerParameters(command="cat"), open(os.devnull, "w")): ...
    return start()"""
    assert await steps_of(body) == []


async def test_a_question_holds_what_was_printed_since_the_last_answer():
    body = """print('one'); input('?')
    sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('two'); sys.stdin.readline()
    sys.stdout.buffer.write('é'.encode()); input()"""
    assert [said for _, _, said in await steps_of(body, "abc")] == ["one\n?", "two", "é"]
