"""The files that the manual's examples name, made of simulated voices, and a small recipe."""

import shutil

import imitation_discs as discs
import made_posteriors as made
import numpy as np
import yaml
from support import RATE, ROOT, speech, write_audio, write_files

from uncertain_age.corpora import table
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.kaldi.datadir import write_data_dir
from uncertain_age.kaldi.manifests import write_manifests

SPEAKERS = 30
PHONES = [("pau", 0.0, 0.3), ("aa", 0.3, 0.7), ("iy", 0.7, 1.0)]


def copy_recipe(folder, whole):
    """With networks that train in seconds. Unless `whole`, run.sh stops after stage 1."""
    for name in ("conf", "local", "steps", "egs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("data", "exp"))
    for name in ("run.sh", "path.sh", "cmd.sh"):
        shutil.copy(ROOT / name, folder)
    for name, part, sizes in (
        ("paper", "network", {"lstm_units": 8, "dense_units": 16}),
        ("paper", "training", {"epochs": 1}),
        ("compact", "ensemble", {"folds": 2, "members_a_fold": 1, "epochs": 1}),
    ):
        system = yaml.safe_load((path := folder / f"conf/{name}.yaml").read_text())
        system[part] |= sizes
        path.write_text(yaml.safe_dump(system))
    (folder / "tiny.conf").write_text("--bands=2\n--epochs=1\n--snrs=0\n--adapt-steps=0\n")
    tiny = f"multistream --config {folder}/tiny.conf --nj 1 --cmd"
    change(folder / "steps/run_multistream.sh", "multistream --cmd", tiny)
    if not whole:
        change(folder / "run.sh", "stop_stage=7", "stop_stage=1")
        change(folder / "local/prepare_simulated.sh", '"$@"', '--speakers 8 "$@"')


def change(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def write_examples(folder):
    voices = [(n, 10 + 2 * n, speech(1.2, n, 10 + 2 * n)) for n in range(SPEAKERS)]
    write_recordings(folder)
    write_data(folder, voices)
    write_open_corpora(folder, voices)
    write_phone_corpora(folder, voices)
    write_posteriors(folder)
    discs.write_i4u(folder / "I4U.key", discs.write_sre(folder / "ldc/sre"))
    discs.write_switchboard(folder / "ldc/swbd")


def write_recordings(folder):
    for name in ("child", "adult", "call", "claimant", "calls/a"):
        write_audio(folder / f"{name}.wav", speech(2))
    for name in ("interview.m4a", "meeting.flac"):
        write_audio(folder / name, speech(4), format="FLAC")
    for name in ("hold.wav", "noises/hum.wav"):
        write_audio(folder / name, 0.3 * np.sin(np.arange(3 * RATE) / 5))
    turns = (f"SPEAKER meeting 1 {t} 2 <NA> <NA> {who}\n" for t, who in ((0, "a"), (2, "b")))
    write_files(folder, wav_scp="u call.wav\n", **{"meeting.rttm": "".join(turns)})


def write_data(folder, voices):
    rows = ["path,speaker,age,corpus,split"]
    for n, age, samples in voices:
        path = write_audio(folder / f"audio/{n}.wav", samples)
        rows.append(f"{path},s{n:02},{age},made,{'train' if n % 5 else 'test'}")
    for name in ("my.csv", "list.csv", "labelled.csv", "study.csv"):
        (folder / name).write_text("\n".join(rows))
    utterances = to_utterances(table.read(folder / "my.csv"))
    for name in ("eval", "study", "dev", "mine"):
        write_data_dir(folder / "data" / name, utterances)
    write_data_dir(folder / "kaldi/egs/sre16/v2/data/train", utterances)
    write_manifests(utterances[:2], folder / "manifests")


def write_open_corpora(folder, voices):
    ocean, actors, clips = folder / "downloads/speechocean762", ["ActorID,Age,Sex"], []
    for n, age, samples in voices:
        for name in (f"CREMA-D/AudioWAV/{1001 + n}_DFA_ANG_XX.wav", f"cv/clips/{n}.mp3"):
            write_audio(folder / name, samples, format="WAV")
        write_audio(ocean / f"WAVE/{n}.WAV", samples)
        actors.append(f"{1001 + n},{age},Male")
        clips.append(f"{n:04}\t{n}.mp3\t{('teens', 'twenties', 'fifties')[n % 3]}\tmale")
    (folder / "CREMA-D/VideoDemographics.csv").write_text("\n".join(actors))
    (folder / "cv/validated.tsv").write_text("\n".join(["client_id\tpath\tage\tgender", *clips]))
    for split, own in (("train", voices[6:]), ("test", voices[:6])):
        write_files(
            ocean / split,
            wav_scp="".join(f"{n} WAVE/{n}.WAV\n" for n, _, _ in own),
            utt2spk="".join(f"{n} {n}\n" for n, _, _ in own),
            spk2age="".join(f"{n} {age}\n" for n, age, _ in own),
            spk2gender="".join(f"{n} m\n" for n, _, _ in own),
        )


def write_phone_corpora(folder, voices):
    arctic, ctm = folder / "cmu_us_slt_arctic", []
    for n in range(104):  # so that each set gets its nine
        write_audio(arctic / f"wav/arctic_a{n:04}.wav", voices[n % SPEAKERS][2])
        ctm += [f"arctic_a{n:04} 1 {a} {b - a:.1f} {phone}\n" for phone, a, b in PHONES]
    (arctic / "phones.ctm").write_text("".join(ctm))
    marks = "".join(f"{a * RATE:.0f} {b * RATE:.0f} {phone}\n" for phone, a, b in PHONES)
    for n, _, samples in voices:
        speaker = ("train/dr1/fzzq0", "test/dr1/mdab0", "test/dr1/faks0")[n % 3]
        path = write_audio(folder / f"LDC93S1/{speaker}/sx{n}.wav", samples, format="NIST")
        path.with_suffix(".phn").write_text(marks)
    if shutil.which("gmm-init-mono"):
        (ali := folder / "exp/tri3_ali").mkdir(parents=True)
        made.kaldi_model(ali, [np.repeat([0, 4, 2], [30, 40, 30])] * SPEAKERS)
        write_files(
            folder / "data/train",
            wav_scp="".join(f"u{n:03} {folder}/audio/{n}.wav\n" for n, _, _ in voices),
            utt2spk="".join(f"u{n:03} u{n:03}\n" for n, _, _ in voices),
            utt2split="".join(f"u{n:03} {('train', 'dev', 'test')[n % 3]}\n" for n, _, _ in voices),
        )


def write_posteriors(folder):
    posteriors, _, _, accuracies = made.corpus(0, 24)
    for name in ("post.ark", "dev.ark"):
        made.write_ark(folder / name, posteriors)
    made.write_lines(folder / "utt2acc", accuracies)
    made.write_lines(folder / "utt2spk", [f"s{n // 2}" for n in range(24)])
    np.save(folder / "posteriors.npy", posteriors[0])
    np.savez(folder / "dev.npz", *posteriors)
    np.savetxt(folder / "accuracies.txt", accuracies)
