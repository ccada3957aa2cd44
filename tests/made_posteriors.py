"""A made-up recogniser whose accuracy is known. Class 0 is silence."""

import kaldiio
import numpy as np
from support import run

CLASSES = 12


def utterance(random, strength, phones=30, blank=False):
    """Posteriors, true classes and a hidden layer; `strength` of 0 is chance and 6 near perfect."""
    spoken = np.repeat(random.integers(1, CLASSES, phones), random.integers(4, 12, phones))
    if blank:  # a CTC model names each phone briefly
        spoken[np.arange(len(spoken)) % 6 > 1] = 0
    labels = np.pad(spoken, 15)
    hidden = random.normal(size=(len(labels), CLASSES))
    logits = 1.5 * hidden + np.eye(CLASSES)[labels] * np.where(labels, strength, 15)[:, None]
    logits[labels > 0, 0] -= 9
    posteriors = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return posteriors.astype(np.float32), labels, logits.astype(np.float32)


def accuracy(posteriors, labels):
    return float(np.mean((posteriors.argmax(axis=1) == labels)[labels > 0]))


def corpus(seed, count, strengths=(0.5, 7), **options):
    random = np.random.default_rng(seed)
    made = [utterance(random, random.uniform(*strengths), **options) for _ in range(count)]
    posteriors, labels, hidden = zip(*made, strict=True)
    return posteriors, labels, hidden, np.array(list(map(accuracy, posteriors, labels)))


def write_ark(path, arrays, **options):
    """With an scp file beside it."""
    keyed = {f"u{n:03d}": array for n, array in enumerate(arrays)}
    kaldiio.save_ark(str(path), keyed, scp=str(path.with_suffix(".scp")), **options)
    return f"ark:{path}"


def write_lines(path, values):
    path.write_text("".join(f"u{n:03d} {value}\n" for n, value in enumerate(values)))
    return path


def write_alignments(path, labels):
    return f"ark:{write_lines(path, (' '.join(map(str, own)) for own in labels))}"


def write_sparse(path, posteriors, least=0.0):
    lines = (
        " ".join(
            f"[ {''.join(f'{c} {p:.8g} ' for c, p in enumerate(row) if p > least)}]" for row in own
        )
        for own in posteriors
    )
    return f"ark:{write_lines(path, lines)}"


def kaldi_model(folder, labels):
    """An alignment folder whose model has one state for each phone; phone n + 1 is pdf n."""
    phones = " ".join(map(str, range(1, CLASSES + 1)))
    (folder / "topo").write_text(
        f"<Topology> <TopologyEntry> <ForPhones> {phones} </ForPhones> <State> 0 <PdfClass> 0 "
        "<Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> </TopologyEntry> "
        "</Topology>"
    )
    run("gmm-init-mono", folder / "topo", 2, folder / "final.mdl", folder / "tree")
    # Each phone's transition ids are its loop, and then its exit.
    ids = [2 * own + 1 + (np.diff(own, append=-1) != 0) for own in labels]
    run("copy-int-vector", write_alignments(folder / "ids", ids), f"ark:| gzip >{folder}/ali.1.gz")
    (folder / "phones.txt").write_text("".join(f"p{n - 1}_B {n}\n" for n in range(1, CLASSES + 1)))
    return folder / "final.mdl"
