import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from uncertain_age.age.system import load_system
from uncertain_age.errors import InputError

COMPACT = (ROOT / "conf/compact.yaml").read_text()


def load(folder, text):
    (folder / "mine.yaml").write_bytes(text.encode())
    return load_system("mine", ROOT / "conf", folder)


@pytest.mark.parametrize(
    ("system", "old", "new", "said"),
    [
        ("compact", "ensemble:", "ensembel:", "unknown key 'ensembel'.* ensemble"),
        ("compact", "  units:", "  unit:", "unknown key 'unit' in ensemble"),
        ("compact", "  seed: 0", "  epochs: 3", "epochs is given twice"),
        ("compact", "folds: 5", "folds: 1", "folds must be a whole number from 2"),
        ("compact", "epochs: 8", "epochs: 2.5", "epochs must be a whole number"),
        ("compact", "units: 160", "units: 99999999999", "units must be .* to 10000"),
        ("compact", "rate: 0.004", "rate: nan", "learning_rate must be a number"),
        ("compact", "decay: 0.1", "decay: inf", "weight_decay must be a number"),
        ("compact", "decay: 0.1", "decay: 0,1", "not '0,1'"),
        ("compact", "seed: 0", "seed:", "seed needs one value"),
        ("compact", "  seed", "\tseed", "character"),
        ("encoder", "name: facebook/wav2vec2-base-960h", "name: [a, b]", "name needs one value"),
        ("paper", "dropout: 0.3", "dropout: 30", "dropout must be a number from 0 to 0.99"),
        ("paper", "share: 0.1", "share: 10%", "validation_share must be"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, system, old, new, said):
    text = (ROOT / f"conf/{system}.yaml").read_text()
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(InputError, match=rf"mine.yaml:{line}: .*{said}"):
        load(tmp_path, text.replace(old, new))


def test_a_file_as_notepad_saves_it_and_numbers_as_typed(tmp_path):
    typed = COMPACT.replace("0.004", "4e-3").replace("units: 160", "units: 0160")
    saved = "\ufeff" + typed.replace("\n", "\r\n")
    assert load(tmp_path, saved) == load(tmp_path, COMPACT)


@given(st.integers(0, len(COMPACT)), st.integers(0, 400), st.text(":-[]{}&*!|>'\"#?\n\t\0 a1."))
def test_fuzz_an_edited_system_loads_or_gets_one_line(tmp_path, at, size, text):
    try:
        said = load(tmp_path, COMPACT[:at] + text + COMPACT[at + size :]).name
    except InputError as error:
        said = str(error)
    assert re.fullmatch(r".*mine.*", said)
