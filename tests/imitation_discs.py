"""LDC discs in their documented layouts. Every side carries a tone that tells whose it is."""

import numpy as np
import soundfile
from support import write_audio


def tone_of(speaker):
    return 200 + 25 * (speaker % 100)


def heard_speaker(samples, rate):
    """The last two digits of the speaker's number."""
    return round((np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) - 200) / 25)


def write_call(path, a, b):
    time = np.arange(4000) / 8000
    sides = [0.3 * np.sin(2 * np.pi * tone_of(speaker) * time) for speaker in (a, b)]
    write_audio(path, np.stack(sides, axis=1), 8000, format="NIST", subtype="ULAW")
    assert soundfile.info(path).channels == 2


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{row}\r\n" for row in rows).encode())


def born(speaker):
    return 1940 + 2 * (speaker % 100)


def sex(speaker):
    return "mf"[speaker % 2]


def stem(letter, n):
    return f"zz{letter}{chr(97 + n // 26)}{chr(97 + n % 26)}"


def write_sre(root, count=20):
    """Speakers 9000 on are in SRE08, and all but the first two in SRE10 too.

    Returns the wanted sides as {(corpus, stem, channel): speaker}. Both years use the same stems.
    """
    wanted = {}
    keys = root / "LDC2011S08/data/keys/NIST_SRE08_KEYS.v0.1"
    sre10 = root / "LDC2017S06/data/eval"
    models = ["model_id,sex,segment_id:channel,speaker_id,speech_type,channel_type,language,native"]
    trials, segments = ["model_id,test_id,channel,trial_status,is_1"], ["id,a,b,speech,lang,spk"]
    models10, training10, trials10 = ["model,speaker"], [], ["model,segment,side,status,scored"]
    for n in range(count):
        speaker, other, channel = 9000 + n, 9000 + (n + 1) % count, n % 2
        side, train, test = "ab"[channel], stem("t", n), stem("e", n)
        pair = (99, speaker) if channel else (speaker, 99)
        write_call(root / f"LDC2011S05/data/train/data/short2/{train}.sph", *pair)
        write_call(root / f"LDC2011S08/data/test/data/short3/{test}.sph", *pair[::-1])
        models.append(f"{n + 100},{sex(speaker)},{train}:{side},{speaker},phonecall,phn,ENG,USE")
        trials += [f"{n + 100},{test},{'ba'[channel]},target,Y"] * 2
        trials.append(f"{other - 8900},{test},{side},nontarget,Y")
        segments.append(f"{test},x,x,phonecall,ENG,{speaker}:phn:USE N1:phn:USE")
        wanted |= {("sre08", train, channel): speaker, ("sre08", test, 1 - channel): speaker}
        if n >= 2:
            write_call(sre10 / f"data/phonecall/tel/{test}.sph", *pair)
            write_call(sre10 / f"data/phonecall/tel/{stem('u', n)}.sph", *pair)
            models10.append(f"{n + 500},{speaker}")
            training10.append(f"{n + 500} {sex(speaker)} phonecall/tel/{test}.sph:{side.upper()}")
            trials10.append(f"{n + 500},{stem('u', n)},{side},target,Y")
            wanted |= {("sre10", name, channel): speaker for name in (test, stem("u", n))}
    for name in ("zzmic", "zzint", "zzrom"):
        write_call(root / f"LDC2011S08/data/test/data/short3/{name}.sph", 9000, 99)
    write_call(sre10 / "data/phonecall/mic/zzmic.sph", 9002, 99)
    models += ["900,m,zzmic:a,9000,phonecall,mic-02,ENG,USE", "901,m,zzint:a,9000,interview,,,"]
    trials.append("100,zzrom,a,target,Y")
    segments.append("zzrom,x,x,phonecall,ENG,9000:mic-07:USE")
    models10.append("990,NOT_SCORED")
    training10.append("990 m phonecall/tel/zznot.sph:A")
    trials10.append("502,zzmic,a,target,Y")
    write_lines(keys / "model-keys/NIST_SRE08_short2.model.key", models)
    write_lines(keys / "trial-keys/NIST_SRE08_short2-short3.trial.key", trials)
    write_lines(keys / "segment-keys/test/NIST_SRE08_short3.test.segment.key", segments)
    write_lines(sre10 / "keys/coreext.modelkey.csv", models10)
    write_lines(sre10 / "train/coreext.trn", training10)
    write_lines(sre10 / "keys/coreext-coreext.trialkey.csv", trials10)
    return wanted


YEARS = {"sre08": 2007, "sre10": 2010}


def write_i4u(path, sides):
    rows = [
        f"MIX{corpus[3:]},{s},{name},{'ab'[channel]},{sex(s)},{born(s)},{YEARS[corpus]},"
        f"{YEARS[corpus] - born(s) if s % 3 else 'unknown'},tel,phn"
        for (corpus, name, channel), s in sides.items()
    ]
    write_lines(path, ["database,speaker,session,channel,gender,b,r,a,speechType,channel", *rows])
    return path


def write_switchboard(root):
    """Returns {(call, channel): (PIN, age)}. Phase II is a CD copy, in upper case."""
    wanted = {}
    for n, (call, audio, docs) in enumerate(
        [
            (20001, "LDC99S79/DISC2/SWB2/SW_20001.SPH", "LDC99S79/DISC1/DOC"),
            (30001, "LDC2002S06/data/sw_30001.sph", "LDC2002S06/docs"),
            (40001, "LDC2001S13/data/sw_40001.sph", "LDC2001S13/doc"),
            (45001, "LDC2004S07/data/sw_45001.sph", "LDC2004S07/docs"),
        ]
    ):
        a, b = 1050, 1051 + n  # one person is in every release, a year older each time
        write_call(root / audio, a, b)
        wanted |= {(call, 0): (a, 30 + n), (call, 1): (b, 50 + n)}
        people = [f"{a},M,{30 + n},x", f"{b},F,{50 + n},x", "1098,F,0,x"]
        if call < 40000:
            name, case = (f"sw_{call}.sph", str.upper) if n == 0 else (call, str.lower)
            calls = [f'{name},970301,{a},A,0,1,0,"a, b"', f"{name},970301,{b},B,0,0,0,"]
            write_lines(root / docs / case("spkrinfo.tbl"), people)
            write_lines(root / docs / case("callinfo.tbl"), [*calls, f"{call + 1},0,1098,A"])
        else:
            bad = 40019 if n == 2 else 45024
            write_call((root / audio).with_name(f"sw_{bad}.sph"), a, b)
            write_lines(root / docs / "swb_callsubjects.tbl", people)
            write_lines(
                root / docs / "swb_callstats.tbl", [f"{c},{a},{b},M,F" for c in (call, bad)]
            )
    return wanted
