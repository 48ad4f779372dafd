"""From a formula, a table and the options that every kind of model takes, to the design and the rows to fit."""

from typing import NamedTuple

from lmpy.data.table import Table
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.learning import design_and_frame
from lmpy.design.snapshot import Snapshot
from lmpy.design.specification import ResponseReader, read, specify, terms_for
from lmpy.design.variables import Variables
from lmpy.design.vcov import cluster_options
from lmpy.formula.terms import Terms
from lmpy.typing import ClusterOption, ContrastsOption, Env, RowOption, TableLike, VcovOption


class ModelData(NamedTuple):
    """The data of a model: as the user gave it, or else the caller's variables; and as a table of typed columns."""

    given: TableLike | Variables
    table: Table

    def prepare(
        self,
        terms: Terms,
        *,
        subset: RowOption = None,
        weights: RowOption = None,
        offset: RowOption = None,
        contrasts: ContrastsOption = None,
        na_action: str = "omit",
        env: Env = None,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
        function: str = "lm",
        read_response: ResponseReader | None = None,
    ) -> tuple[Design, ModelFrame, Snapshot]:
        """Return the design of these terms, the rows to fit, and a snapshot of the columns that they do not use."""
        row_options = {"subset": subset, "weights": weights, "offset": offset} | cluster_options(cluster)
        specification = specify(terms, self.table, row_options, contrasts, na_action, env, vcov)
        specification.function = function
        specification.read_response = read_response
        columns = read(specification, self.table, row_options).copied()
        design, frame = design_and_frame(specification, columns, self.table.names)
        return design, frame, Snapshot.of(self.given, env, columns)


def read_formula(formula: str, data: TableLike | None) -> tuple[Terms, ModelData]:
    """Return the terms of a formula, with any dot spelt out, and the data in which to find their variables."""
    given = Variables() if data is None else data
    terms, table = terms_for(formula, given)
    return terms, ModelData(given, table)
