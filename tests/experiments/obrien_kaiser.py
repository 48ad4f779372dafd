"""O'Brien and Kaiser (1985), Psychological Bulletin 97, 316–333: unequal groups, and two factors within subjects."""

from itertools import product

import pandas as pd

SUBJECTS = """
control M 1 2 4 2 1 3 2 5 3 2 2 3 2 4 4
control M 4 4 5 3 4 2 2 3 5 3 4 5 6 4 1
control M 5 6 5 7 7 4 5 7 5 4 7 6 9 7 6
control F 5 4 7 5 4 2 2 3 5 3 4 4 5 3 4
control F 3 4 6 4 3 6 7 8 6 3 4 3 6 4 3
A M 7 8 7 9 9 9 9 10 8 9 9 10 11 9 6
A M 5 5 6 4 5 7 7 8 10 8 8 9 11 9 8
A F 2 3 5 3 2 2 4 8 6 5 6 6 7 5 6
A F 3 3 4 6 4 4 5 6 4 1 5 4 7 5 4
B M 4 4 5 3 4 6 7 6 8 8 8 8 9 7 8
B M 3 3 4 2 3 5 4 7 5 4 5 6 8 6 5
B M 6 7 8 6 3 9 10 11 9 6 8 7 10 8 7
B F 5 5 6 8 6 4 6 6 8 6 7 7 8 10 8
B F 2 2 3 1 2 5 6 7 5 2 6 7 8 6 3
B F 2 2 3 4 4 6 6 7 9 7 7 7 8 6 7
B F 4 5 7 5 4 7 7 8 6 7 7 8 10 8 7
"""

SCORES = pd.DataFrame(
    [
        (subject, treatment, gender, phase, f"h{hour}", float(score))
        for subject, (treatment, gender, *scores) in enumerate(map(str.split, SUBJECTS.strip().splitlines()), 1)
        for (phase, hour), score in zip(product(["pre", "post", "fup"], range(1, 6)), scores)
    ],
    columns=["id", "treatment", "gender", "phase", "hour", "score"],
)
FORMULA = "score ~ treatment * gender * phase * hour + Error(id/(phase * hour))"
