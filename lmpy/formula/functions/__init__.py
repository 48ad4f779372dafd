"""The functions and operators that a formula may call. Importing each module registers its own."""

from lmpy.formula.functions import bases, coding, factors, maths, operators, summaries, vectors
from lmpy.formula.functions.registry import FUNCTIONS

__all__ = ["FUNCTIONS", "bases", "coding", "factors", "maths", "operators", "summaries", "vectors"]
