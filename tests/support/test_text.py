"""Results on a console that lacks most of Unicode."""

import io
from contextlib import redirect_stdout

import pytest

from tests.posteriors import KINDS, fitted


def printed(value, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, errors="strict", write_through=True)) as stream:
        print(value)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("kind", KINDS)
def test_every_result_prints_on_windows_1252_with_all_its_digits(kind):
    post = fitted(kind)
    data = post.contents.data[0][:40]
    results = [post, post.summary(), post.validate(data), data, post.predict(data)]
    for result in results + ([post.gain(), post.step(5), post.poles()] if post.channels.inputs else []):
        plain, full = (printed(result, encoding) for encoding in ("cp1252", "utf-8"))
        numbers = [word for word in full.split() if word.isascii() and any(map(str.isdigit, word))]
        assert len(plain.splitlines()) == len(full.splitlines()) and all(word in plain for word in numbers)


def test_only_what_the_console_lacks_is_spelt_out():
    post = fitted("pem")
    assert "°C / %  (Heater -> Temperature)" in printed(post, "cp1252")
    assert "°C / %  (Heater → Temperature)" in printed(post, "utf-8")
    assert "(t-2)" in printed(post.summary(), "cp1252") and "(t−2)" in printed(post.summary(), "utf-8")
    assert "\\u6e29\\u5ea6" in printed(fitted("several").data[0], "cp1252")
