"""Wordbank's tables, as people keep them."""

from pathlib import Path

import pytest

from babycl.core import UserError
from babycl.eval.wordbank import read_aoa

FILES = Path(__file__).with_name("awkward-2")


def test_a_negative_fitted_age_is_the_earliest():
    ages = read_aoa(FILES / "wordbank_negative_age.csv")
    assert [ages[word] for word in ("grandma", "sock", "spoon")] == [-2.75, 19.5, 20.25]


def test_a_row_for_each_child_is_refused():
    with pytest.raises(UserError, match="has a row for each child"):
        read_aoa(FILES / "wordbank_child_rows.csv")
