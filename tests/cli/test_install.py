import json
import sys

import pytest
from support import cli, run, write_audio, write_files

from uncertain_age.cli.arrays import JobArray
from uncertain_age.cli.slurm import sbatch_command
from uncertain_age.kaldi.archives import read_array
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.storage.stamps import bytes_digest

# As queue.pl does: only PATH is forwarded, and the job starts by reading ./path.sh.
QUEUE = f"""#!/bin/bash
echo "$PWD $*" >>calls
. ./path.sh
exec env -i PATH=/usr/bin:/bin {sys.executable} -m uncertain_age launch "$@"
"""


@pytest.fixture
def egs(tmp_path):
    shared = write_files(tmp_path / "wsj", **{"make_features.sh": "theirs", "queue.pl": QUEUE})
    (shared / "queue.pl").chmod(0o755)
    folder = write_files(
        tmp_path / "v1",
        **{
            "path.sh": "export PATH=$PWD/utils:/usr/bin:/bin:$UNSET\nstage=9\n[ -f no ] && . no\n",
            "cmd.sh": 'train_cmd="queue.pl --mem 1G"\n',
            "run.sh": "theirs",
        },
    )
    write_files(folder / "conf", **{"mfcc.conf": "--num-ceps=5 \n--snip-edges=false\n"})
    for name in ("steps", "utils"):
        (folder / name).symlink_to(shared)
    return folder


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_only_age_is_added(egs):
    before = contents(egs.parent)
    cli("install-recipe", egs)
    outside = {p: data for p, data in contents(egs.parent).items() if egs / "age" not in p.parents}
    assert outside == before
    assert "--corpus" in run(egs / "age/run.sh", "--help").stdout


def test_the_users_path_cmd_and_conf_are_honoured_from_any_directory(egs, tmp_path):
    cli("install-recipe", egs)
    write_audio(tmp_path / "a.wav")
    (tmp_path / "t.csv").write_text("path,speaker,age\na.wav,s,30\n")
    options = ["--corpus", "table", "--corpus-dir", "t.csv", "--work-dir", "w", "--stop-stage", 2]
    run(egs / "age/run.sh", *options, cwd=tmp_path)
    log = tmp_path / "w/data/table_t/log/features.JOB.log"
    expected = f"{egs} --mem 1G --num-threads 1 JOB=1:1 {log} cd {tmp_path} && {sys.executable} "
    assert (egs / "calls").read_text().startswith(expected)
    (u,) = read_data_dir(tmp_path / "w/data/table_t")
    assert read_array(u.feats).shape == (round(100 * u.seconds), 3 * 5 + 3)


def test_an_upgrade_replaces_ours_and_keeps_the_users_changes(egs):
    cli("install-recipe", egs)
    age, fresh = egs / "age", contents(egs / "age")
    record = json.loads((age / ".installed.json").read_text())
    for name in ("run.sh", "steps/retired.sh"):
        (age / name).write_text("an older release")
        record[name] = [bytes_digest(b"an older release")]
    (age / ".installed.json").write_text(json.dumps(record))
    mine = {age / "conf/paper.yaml": b"edited", age / "local/mine.sh": b"added"}
    for path, data in mine.items():
        path.write_bytes(data)
    assert "kept your" in cli("install-recipe", egs).stderr
    assert contents(age) == fresh | mine


@pytest.mark.parametrize("obstacle", ["folder", "link", "inner link"])
def test_what_is_not_ours_is_left_alone(egs, obstacle):
    if obstacle == "folder":
        write_files(egs / "age", notes="mine")
    elif obstacle == "link":
        (egs / "age").symlink_to(egs / "steps")
    else:
        cli("install-recipe", egs)
        (egs / "age/steps").rename(egs / "moved")
        (egs / "age/steps").symlink_to(egs / "steps")
    before = contents(egs.parent)
    cli("install-recipe", egs, status=1)
    assert contents(egs.parent) == before


def test_requests_become_sbatch_options():
    words = "--partition=p --mem 4G --num-threads 2 --gpu 1 --max-jobs-run 5 J=3:9 9%/t.J.log true"
    assert " ".join(sbatch_command(JobArray.parse(words.split()))) == (
        "sbatch --parsable --requeue --job-name=t --array=3-9%5 --cpus-per-task=2 "
        "--open-mode=append --output=9%%/t.%a.log --gres=gpu:1 --partition=p --mem=4G"
    )
