// Questions about a RunStatus or a Person.

const ROLES = ["viewer", "labeler", "admin"];

const PHASES = {
  start: "Starting",
  baseline: "Measuring the baselines",
  collect: "Collecting labels",
  train: "Training",
  evaluate: "Evaluating",
  final: "Evaluating the best round",
};

const STATES = {
  waiting: "Waiting for people",
  paused: "Paused",
  interrupted: "Interrupted",
  finished: "Finished",
  failed: "Failed",
};

export const can = (me, role) => ROLES.indexOf(me.role) >= ROLES.indexOf(role);

export const isLive = (status) => ["running", "waiting", "paused"].includes(status.state);

export const isCollecting = (status) => isLive(status) && status.phase === "collect";

export const currentRound = (status) => status.rounds.at(-1);

export const lastEvaluated = (status) => status.rounds.findLast((round) => round.return_mean != null);

export const bestRound = (status) => status.rounds.find((round) => round.index === status.best_round);

/** With no yardstick there is only the return. */
export const hasScores = (status) => status.expert_return != null || status.rounds.some((round) => round.score != null);

/** `module:Name` and `file.py:name` say enough by their last part. */
export const shortName = (reference) => reference.split(":").at(-1);

export function doing(status) {
  if (status.stopping && isLive(status)) return "Stopping";
  if (status.awaiting && status.state === "waiting") return `Waiting for ${status.awaiting}`;
  return STATES[status.state] ?? PHASES[status.phase] ?? "Running";
}
