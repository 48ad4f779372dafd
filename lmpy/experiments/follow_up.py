from lmpy.experiments.effect_size import effect_sizes
from lmpy.experiments.tukey import tukey_hsd

__all__ = ["effect_sizes", "tukey_hsd"]
