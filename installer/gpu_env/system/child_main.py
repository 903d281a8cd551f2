"""The script that `child.call` starts. It imports little, since every child waits for that."""

import os
import pickle
import signal
import sys


def _serve(request: str) -> None:
    """Send (False, reply) for each reply, then (True, (why it failed, what it cannot import))."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(ended: bool, value: object) -> None:
        channel.write(pickle.dumps((ended, value)))
        channel.flush()

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler cannot stop C code.
    # The parent's copy of the package answers, even where it is on no path of this process.
    if (root := os.path.dirname(os.path.dirname(os.path.dirname(__file__)))) not in sys.path:
        sys.path.insert(0, root)
    from gpu_env.system.native import handover

    handover.crash_quietly()
    failure = unimportable = None
    try:
        function, argument = pickle.loads(bytes.fromhex(request))
        for reply in function(argument):
            send(False, reply)
    except Exception as error:
        failure = f"raised {type(error).__name__}: {error}"
        unimportable = str(error) if isinstance(error, ImportError) else None
    send(True, (failure, unimportable))
    sys.stdout.flush()
    os._exit(0)  # Vendor libraries can hang or crash in their exit handlers.


if __name__ == "__main__":
    _serve(sys.argv[1])
