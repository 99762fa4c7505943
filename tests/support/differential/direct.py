"""Runs an agent outside the sandbox, one task for each line of input. Nothing but loopback can be reached."""

import asyncio
import inspect
import json
import runpy
import sys
import traceback


def stay_on_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
        host = arguments[0] if "get" in event else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise PermissionError(f"{host} is not loopback")


sys.addaudithook(stay_on_loopback)
replies, sys.stdout = sys.stdout, sys.stderr
answer, loop = runpy.run_path(sys.argv[1])["answer"], asyncio.new_event_loop()
for line in sys.stdin:
    try:
        output = answer(json.loads(line))
        result = {"output": loop.run_until_complete(output) if inspect.isawaitable(output) else output}
    except Exception:
        result = {"error": traceback.format_exc()}
    print(json.dumps(result), file=replies, flush=True)
