"""What must hold of a run whatever has happened to it, read from the tables and not through Rondel's reports."""

import itertools
import json
from collections import Counter, defaultdict

from rondel_core.columns import unpack

# PostgreSQL itself notes which process makes each change that only a run's owner may make.
WATCH_OWNERS = """
CREATE TABLE decisions (id serial, run_id text, coordinator text);
CREATE FUNCTION note_decision() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO decisions (run_id, coordinator)
    VALUES (coalesce(to_jsonb(NEW)->>'run_id', to_jsonb(NEW)->>'id'), current_setting('application_name'));
    RETURN NULL;
END $$;
CREATE TRIGGER watch AFTER UPDATE OF state, phase, attempt, open_round, best_round, heartbeat_at, dismissed ON runs
    FOR EACH ROW EXECUTE FUNCTION note_decision();
CREATE TRIGGER watch AFTER INSERT OR UPDATE OF evaluation, collect_seconds, train_seconds ON rounds
    FOR EACH ROW EXECUTE FUNCTION note_decision();
"""


def audit(connection, run_id, ledger, quota):
    """Counts, of which all but `acknowledged`, `stored` and `owners` must be 0."""

    def rows(query):
        return connection.execute(query, [run_id]).fetchall()

    blocks = {key: unpack(data) for key, data in rows("SELECT id, data FROM blocks WHERE run_id = %s")}
    stored, by_round, episodes = [], Counter(), defaultdict(list)
    for block, index, data in rows("SELECT block_id, round, data FROM labels WHERE run_id = %s"):
        steps, given = blocks[block], unpack(data)
        columns = (steps["episode"][given["rows"]], steps["step"][given["rows"]], given["actions"][:, 0])
        stored += zip(*(column.tolist() for column in columns), strict=True)
        by_round[index] += len(given["rows"])
    for steps in blocks.values():
        for episode, step in zip(steps["episode"].tolist(), steps["step"].tolist(), strict=True):
            episodes[episode].append(step)
    acknowledged = [tuple(label) for line in ledger.read_text().splitlines() for label in json.loads(line)]
    decisions = rows("SELECT coordinator FROM decisions WHERE run_id = %s ORDER BY id")
    reigns = [name for name, _ in itertools.groupby(decisions)]
    trained = {index for (index,) in rows("SELECT round FROM checkpoints WHERE run_id = %s")}
    return {
        "acknowledged": len(acknowledged),
        "stored": len(stored),
        "owners": len(set(reigns)),
        "lost": len({*acknowledged} - {*stored}),
        "doubled": sum(len(labels) - len({label[:2] for label in labels}) for labels in (stored, acknowledged)),
        "wrong": sum(action != step for _, step, action in stored),
        "broken episodes": sum(sorted(steps) != list(range(len(steps))) for steps in episodes.values()),
        "rounds over their quota": sum(count > quota for count in by_round.values()),
        "rounds not trained on": len(by_round.keys() - trained),
        "decisions by a deposed owner": len(reigns) - len(set(reigns)),
    }


def faults_in(found):
    return {name: count for name, count in found.items() if count and name not in ("acknowledged", "stored", "owners")}
