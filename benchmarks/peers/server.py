"""Serves a peer to benchmarks/run: answers each line of JSON on its input with one on its output.

Usage: server.py MODULE [ARGUMENT]..., where the module has a class Peer that takes the arguments.
The first line out names the peer's libraries. Any answer may be {"error": reason}, or
{"restart": reason} for a case that must be prepared in a fresh process, with restarted=True.
"""

import ctypes
import gc
import importlib
import json
import os
import sys
import time
from typing import Any, Protocol

from timing import Sampler, SpoiledProcessError, Timing, median_timing


class Peer(Protocol):
    about: str
    # Longer than its idle threads spin, since the next side needs their cores.
    settle_seconds: float

    def prepare(self, **case: Any) -> dict[str, Sampler]:
        """Sets a case up, and returns a warm sampler for each way to run it."""


class Server:
    """Its methods are the requests."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._paths: dict[str, Sampler] = {}

    def prepare(self, **case: Any) -> list[str]:
        self._paths = self._peer.prepare(**case)
        return list(self._paths)

    def time(self, path: str, seconds: float) -> Timing:
        return median_timing(self._paths[path], seconds)

    def read(self, name: str) -> Any:
        """Returns an attribute of the peer."""
        return getattr(self._peer, name)

    def entry(self, name: str, key: str) -> Any:
        """Returns an entry of a dictionary of the peer."""
        return self.read(name)[key]

    def release(self, trim: bool) -> bool:
        """Frees the case. Without trim, the heap keeps the pages for the next one."""
        self._paths = {}
        if "torch._dynamo" in sys.modules:
            sys.modules["torch"].compiler.reset()
        gc.collect()
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()
        if trim and sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
        return True


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    try:
        peer: Peer = importlib.import_module(sys.argv[1]).Peer(*sys.argv[2:])
    except (ImportError, RuntimeError) as error:
        print(json.dumps({"error": f"{sys.executable}: {error}"}), file=answers)
        return
    print(json.dumps(peer.about), file=answers)

    server = Server(peer)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = getattr(server, request.pop("call"))(**request)
        except SpoiledProcessError as error:
            answer = {"restart": str(error)}
        except Exception as error:  # One case that fails must not end the others.
            answer = {"error": f"{type(error).__name__}: {error}"}
        time.sleep(peer.settle_seconds)
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
