"""Stopping a run without Ray at an exact point of round 1. As a script, it does so with kill -9."""

import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from rondel_proto.client import Client
from rondel_workers.local_pool import LocalPool
from tests.app.harness import tiny_run


@contextmanager
def striking(phase, blow):
    """Send this process the signal `blow`. The file `acknowledged` counts the queued labels stored until then."""
    submit, put, play = Client.submit_labels, Client.put_checkpoint, LocalPool.play
    acknowledged = []

    def strike_if(now):
        if now == phase:
            Path("acknowledged").write_text(str(sum(acknowledged)))
            signal.raise_signal(blow)

    def submit_labels(client, *arguments):
        acknowledged.append(submit(client, *arguments))
        strike_if("collect")
        return acknowledged[-1]

    def put_checkpoint(client, run_id, checkpoint):
        strike_if(checkpoint.round == 1 and "train")
        put(client, run_id, checkpoint)

    def playing(pool, contestant, *arguments):
        strike_if(contestant == 1 and "evaluate")
        return play(pool, contestant, *arguments)

    with (
        mock.patch.multiple(Client, submit_labels=submit_labels, put_checkpoint=put_checkpoint),
        mock.patch.object(LocalPool, "play", playing),
    ):
        yield


if __name__ == "__main__":
    with striking(sys.argv[1], signal.SIGKILL):
        tiny_run()
