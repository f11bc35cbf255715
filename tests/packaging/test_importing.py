"""moot is a good guest in another program."""

import sys

from .installing import run

SNAPSHOTS = """
import atexit, gc, locale, logging, os, resource, signal, socket, sys, threading, warnings

# What these do at import is not moot's doing.
import apsw, attrs, cattrs, orjson, psutil, trio, trio_websocket

def state():
    umask = os.umask(0)
    os.umask(umask)
    return {
        "environment": dict(os.environ),
        "folder": (os.getcwd(), os.listdir(), umask),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "logging": (logging.root.level, logging.root.handlers[:], logging.getLoggerClass()),
        "warnings": warnings.filters[:],
        "imports": (sys.path[:], sys.meta_path[:]),
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, atexit._ncallbacks()),
        "streams": (sys.stdin, sys.stdout, sys.stderr, sys.stdout.encoding, sys.stdout.errors),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval()),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "threads": threading.enumerate(),
        "descriptors": (os.listdir("/dev/fd"), resource.getrlimit(resource.RLIMIT_NOFILE)),
        "locale": locale.setlocale(locale.LC_ALL),
        "sockets": socket.getdefaulttimeout(),
        "apsw": apsw.connection_hooks[:],
        "cattrs": [cattrs.structure("1", int), cattrs.structure(1, str)],
    }

before = state()
from moot.actors import *
from moot.cli import *
from moot.gateway import *
after = state()
print([name for name in before if before[name] != after[name]])
"""


def test_importing_every_public_name_changes_no_global_state(moot):
    assert run(sys.executable, "-c", SNAPSHOTS, env=moot.env, cwd=moot.folder) == "[]\n"


def test_importing_the_packages_alone_does_not_load_trio():
    program = "import sys, moot.actors, moot.cli, moot.gateway; print('trio' in sys.modules)"
    assert run(sys.executable, "-c", program) == "False\n"
