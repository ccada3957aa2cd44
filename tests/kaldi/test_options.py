import pytest
from support import ROOT

from uncertain_age.age.system import load_system
from uncertain_age.errors import InputError
from uncertain_age.features.options import FeatureOptions, MfccOptions, PitchOptions


def test_kaldis_syntax(tmp_path):
    text = "# note\n --num_ceps=7  # why\r\n\n--use-energy=f \n--snip-edges\n--htk-compat=false\n"
    (tmp_path / "c").write_text(text)
    assert MfccOptions.read(tmp_path / "c") == MfccOptions(num_ceps=7, use_energy=False)


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        (MfccOptions, "--num-cepz=3", "c:2: .*unknown or not implemented"),
        (MfccOptions, "--htk-compat=true", "c:2: .*only false is implemented"),
        (MfccOptions, "--vtln-warp=0.9", "c:2: .*only 1.0"),
        (MfccOptions, "--num-ceps 3", "c:2: .*expected --name=value"),
        (MfccOptions, "--num-ceps=3.5", "c:2: .*whole number"),
        (MfccOptions, "--low-freq=nan", "c:2: .*a number"),
        (MfccOptions, "--use-energy=yes", "c:2: .*neither true nor false"),
        (MfccOptions, "--num-ceps=40", "c: --num-ceps must be"),
        (MfccOptions, "--frame-length=1e308", "c: --frame-length must be from 1 to 1000"),
        (MfccOptions, "--num-mel-bins=999999999", "c: --num-mel-bins must be from"),
        (MfccOptions, f"--num-ceps=1{'0' * 400}", "c:2: .*whole number"),
        (PitchOptions, "--sample-frequency=44101", "c: .*common divisor"),
        (PitchOptions, "--nccf-ballast-online=true", "c:2: .*only false"),
        (PitchOptions, "--min-f0=500", "c: --min-f0"),
    ],
)
def test_what_we_do_not_implement_is_an_error(tmp_path, kind, line, message):
    (tmp_path / "c").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=message):
        kind.read(tmp_path / "c")


def test_the_shipped_files_are_the_defaults_and_the_papers():
    features = load_system("paper", ROOT / "conf").features
    assert features == FeatureOptions() == FeatureOptions.from_dict(features.to_dict())
    assert features.dimension == 63


@pytest.mark.parametrize("value", [None, "1", [1], float("nan"), 1e300])
def test_no_stored_value_goes_unchecked(value):
    for part, options in FeatureOptions().to_dict().items():
        for name in options:
            with pytest.raises(ValueError, match=f"--{name.replace('_', '-')} must be"):
                FeatureOptions.from_dict({part: options | {name: value}})


def test_mfcc_and_pitch_must_agree():
    with pytest.raises(InputError, match="16000 for the MFCC, but 8000 for pitch"):
        FeatureOptions(mfcc=MfccOptions())
