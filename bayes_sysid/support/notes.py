"""What the package has to tell its user, in a form that code can act on."""

from typing import Self


class Note(str):
    """A finding about a record or a result. It prints and searches as its text followed by its remedy.

    Parameters
    ----------
    kind : str
        What was found, such as ``"feedback"``. Branch on this: kinds are stable, and wording is not.
    text : str
        The finding, in plain words.
    remedy : str, optional
        What to do about it.

    Examples
    --------
    >>> post = bs.FIR(nb=5, nk=2).fit(bs.study.example())
    >>> note = next(note for note in post.notes if note.kind == "truncated")
    >>> "cut short" in note, note.remedy
    (True, 'Raise nb, ...')
    """

    kind: str
    text: str
    remedy: str

    def __new__(cls, kind: str, text: str, remedy: str = "") -> Self:
        note = super().__new__(cls, f"{text} {remedy}" if remedy else text)
        note.kind = kind
        note.text = text
        note.remedy = remedy
        return note

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return type(self), (self.kind, self.text, self.remedy)

    def advising(self, remedy: str) -> "Note":
        """The same finding with another remedy."""
        return Note(self.kind, self.text, remedy)
