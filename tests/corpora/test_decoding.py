import numpy as np
import pytest

from emotone.audio import Recording, read_audio
from emotone.corpora import column, make_splits, survey, waveforms
from emotone.errors import EmotoneError
from tests.corpora.made import load, wav_bytes, write_wavs


@pytest.fixture
def decodes(monkeypatch):
    names, blocks = [], Recording.blocks
    monkeypatch.setattr(
        Recording, "blocks", lambda self, *args: names.append(self.name) or blocks(self, *args)
    )
    return names


def test_a_recording_is_decoded_once_for_all_its_spans(tmp_path, decodes):
    write_wavs(tmp_path, ["a.wav", "b.wav"], seconds=2, channels=2)
    (tmp_path / "m.csv").write_text(
        "path,label,start,end,channel\na.wav,x,1,2,2\nb.wav,x,,,\na.wav,y,0,0.5,1\n"
    )
    table, _ = survey(load(tmp_path / "m.csv")["train"])
    assert column(table, "duration") == [1, 2, 0.5] and len(decodes) == 2
    found = dict(waveforms(table))
    assert len(decodes) == 4
    np.testing.assert_array_equal(found[0], read_audio(tmp_path / "a.wav", channel=2)[16000:])
    np.testing.assert_array_equal(found[1], read_audio(tmp_path / "b.wav"))
    np.testing.assert_array_equal(found[2], read_audio(tmp_path / "a.wav", channel=1)[:8000])


def test_the_survey_is_remembered_until_a_file_changes(tmp_path, decodes):
    table = load(write_wavs(tmp_path, ["sad/1.wav", "sad/2.wav"]))["train"]
    before = column(survey(table)[0], "digest")
    assert column(survey(table)[0], "digest") == before and len(decodes) == 2
    # The same samples, in a file with other bytes.
    (tmp_path / "sad/2.wav").write_bytes(wav_bytes("sad/1.wav") + b"JUNK\2\0\0\0\0\0")
    assert column(survey(table)[0], "digest") == [before[0]] * 2 and len(decodes) == 3


def test_unreadable_files_are_named_as_text(tmp_path, capsys):
    (tmp_path / "sad").mkdir()
    (tmp_path / "sad" / "\x1b[2J.wav").touch()
    with pytest.raises(EmotoneError, match="None of the clips can be read"):
        make_splits(load(tmp_path))
    assert r"\x1b[2J.wav: the file is empty" in capsys.readouterr().err
