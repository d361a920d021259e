import subprocess
import sys
from pathlib import Path

PROTO = Path(__file__).parents[2] / "proto"


def test_the_committed_stubs_are_what_the_proto_files_generate(tmp_path):
    plugins = [f"--plugin={Path(sys.executable).with_name(f'protoc-gen-{name}')}" for name in ("mypy", "mypy_grpc")]
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
    sources = sorted(PROTO.rglob("*.proto"))
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", *plugins, *outputs, *sources], check=True)

    def stubs(root):
        return {path.name: path.read_text() for path in root.glob("rondel_proto/*/*_pb2*")}

    assert len(stubs(tmp_path)) == 4 * len(sources) > 0
    assert stubs(PROTO) == stubs(tmp_path), "Run `make proto`."
