#!/bin/bash
# Qualifies the nodes of an allocation. Flags after the script's name go to `lockstep qualify`:
#
#   sbatch --nodes=16 --ntasks-per-node=8 qualify.sbatch --interface ib0
#
#SBATCH --job-name=lockstep-qualify
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --exclusive
#SBATCH --time=30
#SBATCH --output=lockstep-%j.log

# No srun here: lockstep starts its own steps, with one rank for each task. It must be on every node at the
# same path. The results land in the folder that the job was submitted from, as the first node sees it.
# If it finds bad nodes, keep later jobs off them with --exclude="$(cat lockstep-JOB/rejected-hosts.txt)".
exec lockstep qualify --out "lockstep-$SLURM_JOB_ID" "$@"
