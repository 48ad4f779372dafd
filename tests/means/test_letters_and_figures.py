"""The letter display, and the plots of means and of comparisons."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.testing import assert_allclose

from lmpy import datasets, lm
from lmpy.means.adjustments import letters_of

WARPBREAKS = datasets.load("warpbreaks")


def test_means_share_a_letter_exactly_when_they_are_alike():
    random = np.random.default_rng(0)
    for _ in range(100):
        alike = np.triu(random.random((8, 8)) < random.random()) | np.eye(8, dtype=bool)
        letters = letters_of(alike | alike.T)
        for i, j in combinations_with_replacement(range(8), 2):
            assert bool(set(letters[i]) & set(letters[j])) == alike[i, j]
    assert len(set(letters_of(np.eye(60, dtype=bool)))) == 60


def test_letters_follow_the_level_and_skip_an_empty_cell():
    means = lm("breaks ~ wool + tension", WARPBREAKS).emmeans("tension")
    assert means.letters(level=0.99).table[".group"].tolist() == ["a", "ab", "b"]  # R's p are 0.447, 0.034, 0.001.
    table = lm("breaks ~ wool * tension", WARPBREAKS[9:]).emmeans("tension", by="wool").letters().table
    assert (table[".group"] == "").tolist() == table["emmean"].isna().tolist() == [False, False, True] + [False] * 3


def test_means_are_joined_within_groups_in_the_order_of_their_levels():
    means = lm("breaks ~ wool * tension", WARPBREAKS).emmeans("tension", by="wool")
    (ax,) = means.letters().plot().axes
    joined = [line.get_ydata() for line in ax.lines if line.get_linestyle() == "-"]
    assert_allclose(np.ravel(joined), means.table["emmean"])
    assert [text.get_text() for text in ax.get_xticklabels()] == ["L", "M", "H"]
    assert [text.get_text() for text in ax.texts] == means.letters().table[".group"].sort_index().tolist()


def test_ratios_are_drawn_about_one():
    pairs = lm("log(breaks) ~ tension", WARPBREAKS).emmeans("tension", type="response").pairs()
    (ax,) = pairs.plot().axes
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], pairs.table[["lower.CL", "upper.CL"]])
    assert list(ax.lines[-1].get_xdata()) == [1, 1]
