"""An expert for CartPole, written from the .proto files alone: it imports nothing of Rondel.

pip install grpcio-tools numpy
rondel run --env CartPole-v1 --expert remote --out runs/pole
python examples/plain_labeler.py runs/pole/endpoints.json
"""

import json
import secrets
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import grpc
import numpy as np
from grpc_tools import protoc

PROTO = Path(__file__).parents[1] / "proto"


def generate(folder):
    """The stubs, as any language's protoc would make them."""
    files = map(str, PROTO.glob("rondel_proto/v1/*.proto"))
    protoc.main(["protoc", f"-I{PROTO}", f"--python_out={folder}", f"--grpc_python_out={folder}", *files])
    # So that these are found even where Rondel is installed.
    Path(folder, "rondel_proto/__init__.py").touch()
    sys.path.insert(0, folder)
    names = ("columns_pb2", "labeling_pb2", "labeling_pb2_grpc", "monitoring_pb2", "monitoring_pb2_grpc")
    return [import_module(f"rondel_proto.v1.{name}") for name in names]


def main(endpoints_file):
    with tempfile.TemporaryDirectory() as folder:
        columns, labeling, labeling_grpc, monitoring, monitoring_grpc = generate(folder)
    found = json.loads(Path(endpoints_file).read_text())
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 64 << 20)]
    if "certificate" in found:
        trusted = grpc.ssl_channel_credentials(found["certificate"].encode())
        channel = grpc.secure_channel(found["grpc"], trusted, options)
    else:
        channel = grpc.insecure_channel(found["grpc"], options)
    call = {"metadata": [("authorization", f"Bearer {found['token']}")], "timeout": 60}
    run_id = monitoring_grpc.MonitoringStub(channel).ListRuns(monitoring.ListRunsRequest(), **call).runs[0].id
    service = labeling_grpc.LabelingStub(channel)

    while True:
        lease = secrets.token_hex(16)
        request = labeling.ClaimRequest(run_id=run_id, labeler="plain", lease=lease, limit=1000, wait_seconds=1)
        claim = service.Claim(request, **call)
        if claim.finished:
            return
        if claim.HasField("queries"):
            array = claim.queries.arrays["observations"]
            observations = np.frombuffer(array.data, array.dtype).reshape(array.shape)
            pushes = (observations[:, 2] + observations[:, 3] > 0).astype("<i8")
            actions = columns.Array(dtype="int64", shape=pushes.shape, data=pushes.tobytes())
            service.SubmitLabels(labeling.SubmitLabelsRequest(run_id=run_id, lease=lease, actions=actions), **call)


if __name__ == "__main__":
    main(sys.argv[1])
