"""The commands for the parts of a run that live on other machines."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import rondel
from rondel.cli_options import Alias, Db, Patience, Service, Which

commands = typer.Typer()

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]
_EXPERT = "file.py:name, module:name, an SB3 .zip or an .onnx file."


@commands.command()
def serve(
    folder: Annotated[Path | None, Argument(metavar="DIR", help="A run's folder, or a folder of runs.")] = None,
    db: Db = None,
    http_port: Port = 0,
    grpc_port: Port = 0,
    host: Annotated[str | None, Option(help="Where to listen. Off loopback, TLS is on. Default: 127.0.0.1.")] = None,
    name: Annotated[str | None, Option(help="The host name or address by which others reach it.")] = None,
    credentials: Annotated[
        Path | None, Option(metavar="DIR", help="Its token, cert.pem and key.pem. What is missing is made.")
    ] = None,
    tls: Annotated[bool, Option(help="Turn it off only behind a proxy that has TLS.")] = True,
    max_rate: Annotated[int, Option(help="Requests a second for each named token.")] = 2000,
) -> None:
    """Serve runs: the console, HTTP and gRPC. Several can serve one database."""
    from rondel import serving
    from rondel_core import settings

    places = {"http_port": http_port, "grpc_port": grpc_port, "host": host, "name": name}
    guards = {"credentials": credentials and str(credentials), "tls": tls, "max_rate": max_rate}
    serving.serve(folder, db, settings.service(places | guards))


@commands.command()
def credentials(
    folder: Annotated[Path, Argument(metavar="DIR")],
    hosts: Annotated[list[str] | None, Argument(metavar="[HOST]...", help="The names that browsers will use.")] = None,
) -> None:
    """Make a token and a certificate for replicas to share."""
    from rondel_services.credentials import Credentials

    made = Credentials.of(folder, hosts or [])
    print(f"Give each replica --credentials {folder}{f' and end its links with &pin={made.pin}' if made.pin else ''}")


@commands.command()
def label(
    url: Service,
    expert: Annotated[str, Option(help=_EXPERT)],
    name: Alias = None,
    run: Which = None,
    gpu: Annotated[bool, Option("--gpu", help="Put a model on the GPU.")] = False,
    patience: Patience = 300,
) -> None:
    """Be a run's remote expert, for queued and live states."""
    rondel.label(url, expert, name=name, run=run, gpu=gpu, patience=patience)


@commands.command()
def worker(
    url: Service,
    env: Annotated[str | None, Option(help="Default: the run's, if it is a built-in task or a Gymnasium id.")] = None,
    expert: Annotated[str | None, Option(help=f"To label here, and not by the run's expert: {_EXPERT}")] = None,
    envs: Annotated[int, Option(min=1, max=2048, help="How many environments may exist at once.")] = 1,
    name: Alias = None,
    run: Which = None,
    trust_code: Annotated[bool, Option("--trust-code", help="Import the policy's modules that the run names.")] = False,
    patience: Patience = 300,
) -> None:
    """Roll out a run's policy on this machine's robot or simulator."""
    rondel.work(url, env, expert, envs=envs, name=name, run=run, trust_code=trust_code, patience=patience)
