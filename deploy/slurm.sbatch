#!/usr/bin/env bash
# One run on a Ray cluster that spans the allocation. The arguments are those of `rondel run`:
#   RONDEL_DB=postgresql://USER@HOST/DB sbatch --nodes=4 deploy/slurm.sbatch cartpole --workers 16
# Shortly before its time limit it stops the run and requeues itself. A requeued job continues the run.
#SBATCH --job-name=rondel
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

: "${RONDEL_DB:?must be a PostgreSQL URL, with the password in ~/.pgpass or PGPASSWORD}"
name=slurm-$SLURM_JOB_ID
folder=runs/$name
address=$(hostname -I | cut -d' ' -f1)
head=$address:6379

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Without this file Ray's head calls cloud metadata addresses, even with its statistics off.
[[ -e ~/ray_bootstrap_config.yaml ]] || echo '{}' >~/ray_bootstrap_config.yaml

trap 'jobs -pr | xargs -r kill; wait' EXIT
env -u PGPASSWORD ray start --block --head --port=6379 --include-dashboard=false \
  --node-ip-address="$address" --num-cpus="$SLURM_CPUS_ON_NODE" &
head_pid=$!
until ray health-check --address="$head" &>/dev/null; do
  kill -0 "$head_pid"
  sleep 1
done
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  # shellcheck disable=SC2016 # Each node expands these for itself.
  env -u PGPASSWORD -u RONDEL_DB srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" \
    --no-kill --kill-on-bad-exit=0 --wait=0 bash -c 'exec ray start --block --address="$0" \
      --node-ip-address="$(hostname -I | cut -d" " -f1)" --num-cpus="$SLURM_CPUS_ON_NODE"' "$head" &
fi

# In the background, since bash holds signals back while a command is in the foreground.
coordinate() {
  rondel "$@" --ray-address "$head" --db "$RONDEL_DB" &
  local pid=$!
  trap 'kill "$pid"; wait "$pid" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
  wait "$pid"
}

if ((${SLURM_RESTART_COUNT:-0})); then
  status=0
  coordinate resume "$folder" --run "$name" || status=$?
  # Unless the earlier attempt ended before it had made the run.
  [[ $status == 2 && ! -e $folder/run.json ]] || exit "$status"
fi
coordinate run "$@" --out "$folder"
