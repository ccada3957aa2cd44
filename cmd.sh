# shellcheck shell=bash
# How jobs are launched; --cmd overrides it. The default runs them on this machine.
# For Slurm, use "uncertain-age slurm", with any of sbatch's options: "... --partition short".
# Kaldi's run.pl, queue.pl and slurm.pl work too. A surrounding recipe's cmd.sh overrides this one.
export train_cmd="uncertain-age launch"
