"""Notes, and their kinds."""

import copy
import pickle
import warnings
from pathlib import Path

import pytest

import bayes_sysid as bs


def parts(notes):
    return [(type(note), note.kind, note.text, note.remedy, str(note)) for note in notes]


def test_a_note_reads_as_its_text_and_its_remedy():
    note = bs.Note("slow", "It is slow.", "Wait.")
    assert note == "It is slow. Wait." and bs.Note("slow", "It is slow.") == "It is slow."
    assert parts([note.advising("Go.")]) == [(bs.Note, "slow", "It is slow.", "Go.", "It is slow. Go.")]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_keeps_the_kind_even_inside_an_error(clone):
    note = bs.Note("slow", "It is slow.", "Wait.")
    assert parts([clone(note), *clone(bs.DataError(note)).args]) == parts([note, note])


def test_the_notes_of_a_record_and_a_fit_are_warned_saved_and_pickled_whole():
    data = bs.study.example(150)
    rows = [f"{t},{u},{y}\n" for t, (u, y) in enumerate(zip(data.u, data.y, strict=True)) if t != 70]
    Path("log.csv").write_text("t,u,y\n" + "".join(rows))
    with warnings.catch_warnings(record=True, action="always") as caught:
        post = bs.FIR(nb=5, nk=2).fit(bs.read("log.csv", inputs="u", outputs="y", time="t"))
    assert "dropped_samples" in [note.kind for note in post.data.notes]
    assert "truncated" in [note.kind for note in post.notes]
    assert parts(warning.message.args[0] for warning in caught) == parts([*post.data.notes, *post.notes])
    for kept in (bs.load(post.save("post.nc")), pickle.loads(pickle.dumps(post))):
        assert parts(kept.notes) == parts(post.notes) and parts(kept.data.notes) == parts(post.data.notes)
