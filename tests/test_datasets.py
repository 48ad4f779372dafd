"""The descriptions of the data sets, and a download that goes wrong, from a mock."""

import http.client
import io

import pytest

from lmpy import DataError, LmpyError, datasets


@pytest.mark.parametrize("name", sorted(set(datasets.names()) - {"bumpus"}))
def test_every_variable_is_described(name):
    described = datasets.describe(name)
    assert list(described.index) == list(datasets.load(name))
    assert list(described) == ["meaning", "unit"]
    assert described.notna().all(axis=None)
    assert described["meaning"].str.len().between(1, 49).all()  # pandas cuts longer text short when it prints.


def test_the_sparrows_are_described_without_their_file(monkeypatch, tmp_path):
    monkeypatch.setenv("LMPY_DATA", str(tmp_path))
    assert datasets.describe("bumpus").loc["TL":].equals(datasets.describe("bumpus_covariance"))


def test_describing_an_unknown_data_set_suggests_a_name():
    with pytest.raises(LmpyError, match="Did you mean 'mtcars'"):
        datasets.describe("mtcar")


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\nsex,age\n",
        b"HTTP/1.1 200 OK\r\n\r\n<html>\n<p>Sign in</p>\n</html>",
        b"HTTP/1.1 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\nsex,age,survived\nm,a,T\n",
    ],
    ids=["cut short", "a sign-in page", "empty", "too few rows"],
)
def test_a_bad_download_says_what_to_do(monkeypatch, reply):
    class Socket:
        def makefile(self, mode):
            return io.BytesIO(reply)

    def urlopen(url, timeout=None):
        response = http.client.HTTPResponse(Socket())
        response.begin()
        return response

    monkeypatch.setattr(datasets, "urlopen", urlopen)
    monkeypatch.delenv("LMPY_DATA", raising=False)
    with pytest.raises(DataError, match="LMPY_DATA"):
        datasets.load("bumpus")


def test_bumpus_offline(monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no network")

    monkeypatch.delenv("LMPY_DATA", raising=False)
    monkeypatch.setattr(datasets, "urlopen", unreachable)
    with pytest.raises(DataError, match=r"could not be downloaded: no network.*LMPY_DATA"):
        datasets.load("bumpus")
