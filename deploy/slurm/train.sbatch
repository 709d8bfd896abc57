#!/bin/bash
# Runs "braid train" with a shard on each node, and a trainer for each task:
#   sbatch --nodes 4 train.sbatch ctr clicks.csv --out model
# All nodes need braid on the PATH, and the folder from which this is submitted.
#SBATCH --job-name=braid
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A job that is requeued keeps its id, and so goes on from its checkpoints. For a new one to do so, set CHECKPOINTS.
checkpoints=${CHECKPOINTS:-checkpoints-$SLURM_JOB_ID}
# Jobs that share a node get different ports, below those of collectives and of outgoing connections.
port=$((10000 + SLURM_JOB_ID % 10000))
BRAID_SECRET=${BRAID_SECRET:-$(head -c 32 /dev/urandom | base64)}
BRAID_SEEDS=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed "s/\$/:$port/" | paste -sd ,)
nodes=$SLURM_JOB_NUM_NODES bind=:$port
if [ "$nodes" = 1 ]; then
	bind=127.0.0.1:$port BRAID_SEEDS=127.0.0.1:$port
fi
export BRAID_SECRET BRAID_SEEDS
echo "seeds: $BRAID_SEEDS; checkpoints: $checkpoints"

# Slurm ends the shards when this script ends.
srun --overlap --export=ALL --kill-on-bad-exit --ntasks="$nodes" --ntasks-per-node=1 \
	braid shard --bind "$bind" --expect "$nodes" \
	--checkpoint-dir "$checkpoints" --checkpoint-every "${CHECKPOINT_EVERY:-5m}" --restore "$checkpoints" &

# shellcheck disable=SC2016 # each task's own shell expands these
srun --overlap --export=ALL --kill-on-bad-exit --label \
	sh -c 'exec braid train "$@" --resume --part "$SLURM_PROCID/$SLURM_NTASKS"' sh "$@"
