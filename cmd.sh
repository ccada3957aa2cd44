# shellcheck shell=bash
# How jobs are launched; --cmd overrides it. The default runs them on this machine.
# With Kaldi's utils/ on the PATH, "queue.pl --mem 4G" or "slurm.pl" sends them to a cluster.
export train_cmd="uncertain-age launch"
