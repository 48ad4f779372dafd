"""A design is learned from a source once, and then serves any number of passes."""

import numpy as np
from numpy.testing import assert_allclose

from lmpy import datasets, model_matrix
from lmpy.big.readers import open_source
from lmpy.big.survey import ChunkReader, learn_from_source
from lmpy.design.specification import specify, terms_for
from lmpy.fit.least_squares import problem


def test_each_pass_gives_the_matrix_of_the_whole_table():
    data = datasets.load("whiteside")
    formula = "Gas ~ Insul * poly(Temp, 2)"
    specification = specify(*terms_for(formula, data), {}, None, "omit", None)
    with open_source([data[:10], data[10:40], data[40:]], progress=False) as source:
        reader = ChunkReader.of(specification, source)
        design = learn_from_source(source, reader).design
        for _ in range(2):
            frames = [reader.frame(design, reader.read(chunk)) for chunk in source.chunks(reader.columns)]
            rows = np.vstack([problem(design, frame).dense() for frame in frames])
            assert_allclose(rows[:, :-1], model_matrix(formula, data), atol=1e-12)
