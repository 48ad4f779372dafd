"""The compact letter display: two means share a letter exactly when their difference is not significant.

Of three means in order, only the first and the last differ:

>>> letters_of(np.array([[True, True, False], [True, True, True], [False, True, True]]))
['a', 'ab', 'b']
"""

from string import ascii_letters

import numpy as np

from lmpy.common.blas import Array


def letters_of(alike: Array) -> list[str]:
    """Each mean's letters, given whether each two are alike. A mean that is not alike to itself gets none.

    Each letter starts from a pair that is alike and shares no letter yet, and takes in every further mean that is
    alike to all who have it.
    """
    waiting, groups = alike.copy(), []
    for i in range(len(alike)):
        while waiting[i].any():
            j = np.flatnonzero(waiting[i])[-1]
            members = alike[i] & alike[j]
            for k in np.flatnonzero(members):
                if members[k]:
                    members &= alike[k]
            waiting[np.ix_(members, members)] = False
            groups.append(members)
    groups.sort(key=lambda members: np.flatnonzero(members).tolist())
    return ["".join(_letter(n) for n, members in enumerate(groups) if members[i]) for i in range(len(alike))]


def _letter(number: int) -> str:
    """a to z, A to Z, and then a1, b1 and so on."""
    turn, place = divmod(number, len(ascii_letters))
    return f"{ascii_letters[place]}{turn or ''}"
