"""The files in deploy/ name only metrics and options that exist. deploy/validate.sh checks their syntax."""

import json
import re
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from rondel_core.status import RoundStatus, RunStatus, State
from rondel_services.metrics import exposition
from tests.app.harness import require_known_options

DEPLOY = Path(__file__).parents[2] / "deploy"


def read(name):
    return (DEPLOY / name).read_text()


def exported():
    """Each metric's labels."""
    done = RoundStatus(
        index=0, beta=1, labels=1, total_labels=1, episodes=1, return_mean=1, score=1, loss=1, novel_fraction=1
    )
    run = RunStatus.model_construct(
        id="1", name="car", state=State.RUNNING, labels=1, waiting=0, expert_return=1, rounds=(done,)
    )
    families = text_string_to_metric_families(exposition([run]).decode())
    return {sample.name: set(sample.labels) for family in families for sample in family.samples}


def test_the_dashboard_and_the_alerts_use_metrics_and_labels_that_are_exported():
    dashboard, (alerts,) = json.loads(read("dashboard.json")), yaml.safe_load(read("alerts.yml"))["groups"]
    queries = [
        *((one["expr"], one.get("legendFormat", "")) for panel in dashboard["panels"] for one in panel["targets"]),
        *((rule["expr"], rule["annotations"]["summary"]) for rule in alerts["rules"]),
        *((variable["query"], "") for variable in dashboard["templating"]["list"] if variable["type"] == "query"),
    ]
    labels_of = exported() | {"up": {"job", "instance"}}
    for query, caption in queries:
        selectors = re.findall(r"\b(rondel_\w+|up\b)(?:{(.*?)})?", query)
        assert selectors, query
        for metric, matchers in selectors:
            assert metric in labels_of, query
            assert set(re.findall(r"(\w+)[=!]", matchers)) <= labels_of[metric], query
        named = re.findall(r"\b(?:by|on|group_left) \((.*?)\)", query) + re.findall(r"{{(?: \$labels\.)?(\w+)", caption)
        assert set(re.findall(r"\w+", " ".join(named))) <= set().union(*(labels_of[one] for one, _ in selectors)), query
        for states in re.findall(r'state=~?"(.*?)"', query):
            assert set(states.split("|")) <= set(State), query


def test_every_command_and_option_exists():
    services = yaml.safe_load(read("compose.yaml"))["services"]
    deployment, _ = yaml.safe_load_all(read("kubernetes/service.yaml"))
    (replica,) = deployment["spec"]["template"]["spec"]["containers"]
    slurm = read("slurm.sbatch")
    # The Slurm script's `coordinate` is `rondel` with these options added.
    added = re.search(r'rondel "\$@"(.*)', slurm)[1]
    texts = [
        services["setup"]["command"][-1],
        services["service"]["command"],
        " ".join(replica["command"] + replica["args"]),
        read("kubernetes/rayjob.yaml"),
        read("prometheus.yml"),
        re.sub(r"coordinate (.*)", lambda found: f"rondel {found[1]}{added}", slurm),
    ]
    for text in texts:
        lines = re.findall(r"\brondel ([a-z][^`\n]*)", text)
        assert lines, text
        for line in lines:
            require_known_options(line)
