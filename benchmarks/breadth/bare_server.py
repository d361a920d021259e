"""A FastAPI and a gRPC server that give back bytes which they were handed beforehand. Run as a program, it is a limit.

HTTP's PUT and gRPC's `Put` hand over the bytes. POST and `Write` first append their request to a file, durably.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import uvicorn
from fastapi import FastAPI, Request, Response


@contextmanager
def bare_server(folder: Path) -> Iterator[tuple[str, str]]:
    """The addresses of HTTP and of gRPC."""
    # Isolated, or this folder's modules would hide the libraries of the same names.
    with subprocess.Popen([sys.executable, "-I", __file__, folder], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            http, grpc_address = process.stdout.readline().split()
            yield http, grpc_address
        finally:
            process.kill()


async def _serve(log: int) -> None:
    app, ready = FastAPI(), {}

    def append(data: bytes) -> None:
        os.write(log, data or b" ")
        os.fdatasync(log)

    @app.get("/{name}")
    async def get(name: str) -> Response:
        return Response(ready.get(name), media_type="text/html" if name.endswith(".html") else None)

    @app.post("/{name}")
    async def post(name: str, request: Request) -> Response:
        append(await request.body())
        return Response(ready[name])

    @app.put("/{name}")
    async def put(name: str, request: Request) -> None:
        ready[name] = await request.body()

    async def hand_over(request: bytes, _: Any) -> bytes:
        ready[""] = request
        return b""

    async def read(request: bytes, _: Any) -> bytes:
        return ready[""]

    async def write(request: bytes, _: Any) -> bytes:
        append(request)
        return ready[""]

    methods = {"Put": hand_over, "Read": read, "Write": write}
    handlers = {name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("bare", handlers)])
    grpc_port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"127.0.0.1:{listener.getsockname()[1]} 127.0.0.1:{grpc_port}", flush=True)
    await uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off")).serve([listener])


if __name__ == "__main__":
    asyncio.run(_serve(os.open(Path(sys.argv[1], "log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)))
