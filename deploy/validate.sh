#!/usr/bin/env bash
# Checks each file here with its own tool. It needs no container engine, no cluster and no network, but these:
#   hadolint, shellcheck, promtool, and docker compose or docker-compose
#   a python3 with kubernetes-validate and grafana-foundation-sdk, from PyPI
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

hadolint Dockerfile
shellcheck slurm.sbatch validate.sh

compose=(docker compose)
docker compose version &>/dev/null || compose=(docker-compose)
POSTGRES_PASSWORD=unused RAY_AUTH_TOKEN=unused "${compose[@]}" config --quiet

# promtool wants the files that a config names to exist.
cp prometheus*.yml alerts.yml "$scratch"
mkdir "$scratch/scrape"
touch "$scratch"/{token,scrape/token,scrape/cert.pem}
promtool check config "$scratch"/prometheus*.yml
promtool test rules alerts-test.yml

python3 - "$scratch" <<'PYTHON'
import json
import sys
from pathlib import Path

import kubernetes_validate
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

# Kubernetes has no schema for a RayJob, so only its pods are checked.
cluster = yaml.safe_load(Path("kubernetes/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
pods = [
    {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | group["template"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])
]
for resource in (*yaml.safe_load_all(Path("kubernetes/service.yaml").read_text()), *pods):
    kubernetes_validate.validate(resource, "1.33", strict=True)


def require_kept(ours, theirs, path="dashboard"):
    if isinstance(ours, dict):
        for key, value in ours.items():
            require_kept(value, theirs.get(key), f"{path}.{key}")
    elif isinstance(ours, list):
        for index, value in enumerate(ours):
            require_kept(value, theirs[index], f"{path}[{index}]")
    elif ours != theirs:
        sys.exit(f"Grafana's models do not know {path}")


# Grafana's models drop what they do not know.
register_default_plugins()
dashboard = json.loads(Path("dashboard.json").read_text())
require_kept(dashboard, json.loads(JSONEncoder().encode(Dashboard.from_json(dashboard))))

rules = [{"record": "query", "expr": target["expr"]} for panel in dashboard["panels"] for target in panel["targets"]]
queries = json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}).replace("$__rate_interval", "1m")
Path(sys.argv[1], "dashboard.yml").write_text(queries)
PYTHON
promtool check rules --lint=none "$scratch/dashboard.yml"
echo "All files are valid."
