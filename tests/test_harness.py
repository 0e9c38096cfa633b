"""A check that fails on a rank must fail its test."""

import pytest
from launch import on_ranks


def expectations():
    with pytest.raises(ValueError, match="literal") as caught:
        int("x")
    assert "'x'" in str(caught.value) and pytest.approx(0.3) == 0.1 + 0.2
    for text, expected, words in [
        ("1", ValueError, ""),
        ("x", ValueError, "y$"),
        ("x", OSError, ""),
    ]:
        try:
            with pytest.raises(expected, match=words):
                int(text)
        except BaseException as error:
            print(error)
    with pytest.raises(ValueError):
        pass


def test_a_rank_notices_an_exception_that_is_missing_or_wrong():
    job = on_ranks(1, expectations, check=False)
    missing, other_words, other_type = job.stdout.splitlines()
    assert "did not raise" in missing and "does not match" in other_words
    assert other_type.startswith("invalid literal") and job.returncode != 0
