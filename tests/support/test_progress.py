"""Who is shown progress."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bayes_sysid as bs
from bayes_sysid.support import progress as module
from bayes_sysid.support.progress import progress_bar, waiting


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_clock = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "Searching: " in text:
            self.has_clock.set()
        return super().write(text)


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def attach(monkeypatch):
    def attach(stream):
        monkeypatch.setattr(module, "_PATIENCE", 0)
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return attach


@pytest.mark.parametrize(("kind", "shown"), [(Terminal, True), (Notebook, True), (io.StringIO, False)])
def test_bars_are_for_terminals_and_notebooks(attach, kind, shown):
    stream = attach(kind())
    assert list(progress_bar("Drawing", range(3))) == [0, 1, 2]
    assert ("Drawing" in stream.getvalue()) == shown


def test_a_silent_block_silences_all_inside_it_and_nothing_after(attach):
    stream = attach(Terminal())
    with waiting("Outer", show=False), waiting("Inner"):
        list(progress_bar("Drawing", range(3)))
    assert stream.getvalue() == ""
    list(progress_bar("Drawing", range(3)))
    assert "Drawing" in stream.getvalue()


def test_a_clock_shows_its_description(attach):
    stream = attach(Terminal())
    with waiting("Searching"):
        assert stream.has_clock.wait(60)
    assert "Searching: 00:" in stream.getvalue()


def test_a_silent_fleet_is_silent_in_its_threads(attach):
    stream = attach(Terminal())
    with ThreadPoolExecutor(1) as pool:
        fleet = bs.study.fit_fleet(
            lambda data: sum(progress_bar("Drawing", range(3))), {"a": None}, executor=pool, progressbar=False
        )
    assert (fleet, stream.getvalue()) == ({"a": 3}, "")
