"""Example data. `datasets/README.md` has the source of each."""

import io
import os
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd

from lmpy.common.errors import DataError
from lmpy.common.options import checked, choose

BUMPUS_URL = (
    "https://raw.githubusercontent.com/deanadams/BioStats/"
    "64ea03bb7721081f58d3aa5f627e1d4d635dfa0b/LabData/Data/bumpus.csv"
)

# The data sets whose first column names the rows.
ROW_NAMES = {"bumpus_covariance", "mtcars"}


@checked
def names() -> list[str]:
    """List the data sets that `load` knows.

    Examples
    --------
    >>> from lmpy import datasets
    >>> "whiteside" in datasets.names()
    True
    """
    return list(_variables().index.unique("dataset"))


@checked
def load(name: str) -> pd.DataFrame:
    """Return a data set as a DataFrame. Each factor is a categorical whose first level is the baseline.

    All come with lmpy but "bumpus". That is read from `bumpus.csv` in the folder that the environment variable
    `LMPY_DATA` names, or where that is not set, downloaded.

    Parameters
    ----------
    name : str
        One of `names()`.

    Examples
    --------
    >>> from lmpy import datasets
    >>> datasets.load("whiteside")["Insul"].cat.categories.tolist()
    ['Before', 'After']
    """
    levels_of = _variables().loc[choose("The data set", name, names())]["levels"]
    index = 0 if name in ROW_NAMES else None
    frame = _bumpus() if name == "bumpus" else pd.read_csv(_folder() / f"{name}.csv", index_col=index)
    for column, levels in levels_of[levels_of != ""].items():
        frame[column] = pd.Categorical(
            frame[column].astype(str), levels.replace("<", "").split(), ordered="<" in levels
        )
    if name == "airline":
        frame["date"] = pd.to_datetime(frame["date"])
    if name == "bumpus":
        frame["survived"] = frame["survived"] == "T"
    return frame


@checked
def describe(name: str) -> pd.DataFrame:
    """Say what each variable of a data set means, and give its unit.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    DataFrame
        A row for each variable, with the columns `meaning` and `unit`. The unit is blank where there is none.

    Examples
    --------
    >>> from lmpy import datasets
    >>> datasets.describe("whiteside").loc["Gas"].to_dict()
    {'meaning': 'Gas used that week', 'unit': '1,000 cubic feet'}
    """
    return pd.DataFrame(_variables().loc[choose("The data set", name, names())][["meaning", "unit"]])


def _variables() -> pd.DataFrame:
    """Read the table of every variable. A factor's `levels` are in order, with < between them if it is ordered."""
    return pd.read_csv(_folder() / "variables.csv", index_col=[0, 1], keep_default_na=False)


def _folder() -> Path:
    """Return the folder of the data, which is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / "example_data" if (package / "example_data").is_dir() else package.parent / "datasets"


def _bumpus() -> pd.DataFrame:
    """Read Bumpus's sparrows from the folder that `LMPY_DATA` names, or else download them."""
    folder = os.environ.get("LMPY_DATA")
    try:
        if folder:
            frame = pd.read_csv(Path(folder) / "bumpus.csv")
        else:
            with urlopen(BUMPUS_URL, timeout=30) as response:
                frame = pd.read_csv(io.BytesIO(response.read()))
        if len(frame) != 136 or not {"sex", "age", "survived"} <= set(frame) or frame.iloc[:, -1].isna().any():
            raise ValueError("the file is not the table of 136 birds")
        return frame
    except (OSError, HTTPException, ValueError) as error:
        raise DataError(
            f"Bumpus's sparrows do not come with lmpy, and could not be {'read' if folder else 'downloaded'}: {error}. "
            f"Save {BUMPUS_URL} in a folder, and set LMPY_DATA to that folder."
        ) from error
