"""The libraries that each kind of command cannot do without, as they follow `import`."""

PARSER = "typer"
MODELS = f"{PARSER}, pydantic.main"
LINK = f"{MODELS}, httpx"
DATABASE = f"{MODELS}, sqlalchemy.dialects.sqlite"
DATA = f"{DATABASE}, gymnasium"
SERVICE = f"{DATA}, grpc, fastapi, uvicorn"
POLICY = f"{DATA}, torch"
RUN = f"{SERVICE}, torch, matplotlib.figure"


def described(libraries: str) -> str:
    return "importing " + ", ".join(dict.fromkeys(name.partition(".")[0] for name in libraries.split(", ")))
