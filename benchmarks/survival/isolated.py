"""Runs a command in a network of its own, with only the loopback, so that no Ray can be reached.

python -m benchmarks.survival.isolated COMMAND...
"""

import os
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP = 0x8914, 0x1
_INSIDE = "--inside"


def isolated(*command: object) -> list[str]:
    as_root = "-n" if os.geteuid() == 0 else "-rn"
    return ["unshare", as_root, sys.executable, __file__, _INSIDE, *map(str, command)]


def can_isolate() -> bool:
    try:
        return sys.platform == "linux" and not subprocess.call(isolated("true"))
    except OSError:
        return False


if __name__ == "__main__":
    import fcntl

    if sys.argv[1] == _INSIDE:
        fcntl.ioctl(socket.socket(), _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        os.environ.update(RAY_worker_niceness="0")  # or any other process starves them
        os.execvp(sys.argv[2], sys.argv[2:])
    os.execvp("unshare", isolated(*sys.argv[1:]))
