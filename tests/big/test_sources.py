"""Each library's source gives all its rows, read as its owner asked, or an error."""

import base64
import io
import weakref

import dask.dataframe as dd
import duckdb
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from lmpy import DataError, FormulaError, LmpyError, biglm, lm
from lmpy.big import sources

from ..support import assert_same_fit

X = np.arange(100.0)
Y = 2 * X + np.sin(X)
DATA = pd.DataFrame({"y": Y, "x": X, 'a.b "c"': np.cos(X), "g": list("ab") * 40 + list("cd") * 10})

LAZY = {
    "polars": lambda data: pl.from_pandas(data).lazy(),
    "narwhals": lambda data: nw.from_native(pl.from_pandas(data).lazy()),
    "Arrow": lambda data: ds.dataset(pa.Table.from_pandas(data)),
    "Dask": lambda data: dd.from_pandas(data, npartitions=3),
    "DuckDB": lambda data: duckdb.from_arrow(pa.Table.from_pandas(data)),
    "Ibis": lambda data: pytest.importorskip("ibis").memtable(data),
}


@pytest.mark.parametrize("kind", LAZY)
def test_what_lm_sends_to_biglm(kind, monkeypatch):
    monkeypatch.setattr(sources, "_chunk_rows", lambda _: 31)
    source = LAZY[kind](DATA)
    for formula in ("y ~ x", "y ~ . + I((x - mean(x))^2)"):
        assert_same_fit(biglm(formula, source), lm(formula, DATA))
    with pytest.raises(FormulaError, match="no column named 'Gas'"):
        biglm("Gas ~ Temp", source)


def test_an_error_late_in_a_lazy_frame_is_not_swallowed():
    n = 600_000
    text = pl.Series(np.arange(n) % 1000).cast(pl.String).scatter(n - 1, "oops")
    frame = pl.LazyFrame({"x": text, "y": np.arange(n) % 7}).with_columns(pl.col("x").cast(pl.Float64))
    with pytest.raises(Exception, match="oops"):
        biglm("y ~ x", frame)


def test_an_error_late_in_a_duckdb_query_is_not_swallowed():
    query = "select i % 7 as y, cast(if(i = 999999, 'oops', i::text) as double) as x from range(1000000) t(i)"
    with duckdb.connect() as connection, pytest.raises((duckdb.Error, OSError), match="oops"):
        biglm("y ~ x", connection.sql(query))


def test_a_polars_that_swallows_errors_is_refused(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    with pytest.raises(DataError, match=r"polars 1\.37 or later"):
        biglm("y ~ x", pl.from_pandas(DATA).lazy())


def test_page_checksums_are_verified_if_the_dataset_asks(tmp_path):
    path = tmp_path / "data.parquet"
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": X, "y": Y}), path, write_page_checksum=True, **plain)
    path.write_bytes(path.read_bytes().replace(np.float64(50).tobytes(), np.float64(5000).tobytes()))
    dataset = ds.dataset(path, format=ds.ParquetFileFormat(page_checksum_verification=True))
    with pytest.raises(OSError, match="checksum"):
        dataset.to_table()
    with pytest.raises((OSError, DataError), match="checksum"):
        biglm("y ~ x", dataset)
    with pytest.raises(OSError, match="checksum"):
        biglm("y ~ x", dataset.filter(ds.field("x") > 3))
    assert dataset.format.default_fragment_scan_options.pre_buffer


def test_a_dataset_keeps_its_decryption(tmp_path):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, master):
            return base64.b64encode(key)

        def unwrap_key(self, wrapped, master):
            return base64.b64decode(wrapped)

    factory, connection = encryption.CryptoFactory(lambda _: Keys()), encryption.KmsConnectionConfig()
    how = encryption.EncryptionConfiguration("footer", column_keys={"columns": ["x", "y"]}, double_wrapping=False)
    path, properties = tmp_path / "data.parquet", factory.file_encryption_properties(connection, how)
    pq.write_table(pa.table({"x": X, "y": Y}), path, encryption_properties=properties)
    decryption = ds.ParquetDecryptionConfig(factory, connection, encryption.DecryptionConfiguration())
    options = ds.ParquetFragmentScanOptions(decryption_config=decryption)
    encrypted = ds.ParquetFileFormat(default_fragment_scan_options=options)
    assert biglm("y ~ x", ds.dataset(path, format=encrypted).filter(ds.field("x") > 3)).nobs == 96
    if int(pa.__version__.split(".")[0]) >= 17:  # Arrow 16 cannot decrypt a file whose footer it has already read.
        assert biglm("y ~ x", ds.dataset(path, format=encrypted)).nobs == 100


def test_the_advice_for_a_csv_whose_integers_become_floats(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("y,x\n" + "1,2\n3,5\n" * 200_000 + "2,2.5\n")
    with pytest.raises(DataError, match="schema="):
        biglm("y ~ x", ds.dataset(path, format="csv"))
    schema = pa.schema({"y": pa.float64(), "x": pa.float64()})
    assert biglm("y ~ x", ds.dataset(path, format="csv", schema=schema)).nobs == 400_001


def chunks():
    return [DATA[start : start + 20] for start in range(0, 100, 20)]


ITERATORS = {
    "pandas": lambda: pd.read_csv(io.StringIO(DATA.to_csv(index=False)), chunksize=20),
    "Arrow": lambda: pa.Table.from_pandas(DATA).to_reader(20),
    "generator": lambda: (chunk for chunk in chunks()),
    "list": lambda: iter(chunks()),
    "map": lambda: map(pl.from_pandas, chunks()),
}


@pytest.mark.parametrize("kind", ITERATORS)
@pytest.mark.parametrize("refused", ["y ~ x + g", "y ~ xx", "y ~ ~"])
def test_a_second_try_on_an_iterator_is_refused(kind, refused):
    iterator = ITERATORS[kind]()
    with pytest.raises(LmpyError):
        biglm(refused, iterator)
    for again in (iterator, lambda: iterator):
        with pytest.raises(DataError, match="new iterator"):
            biglm("y ~ x", again)
    with pytest.raises(DataError, match="new iterator"):
        biglm("y ~ x", DATA).add_data(iterator)
    assert biglm("y ~ x", ITERATORS[kind]()).nobs == 100


def test_a_finished_iterator_is_not_kept_alive():
    def tables():
        yield DATA

    inner = tables()
    alive = weakref.ref(inner)
    biglm("y ~ x", map(pd.DataFrame, inner))
    del inner
    assert alive() is None
