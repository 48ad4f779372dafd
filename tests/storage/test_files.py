"""Saving is atomic, and a bad file gets an error that says what is wrong with it."""

import json
import os
import pickle
import random
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import lmpy
from lmpy import LmpyError, lm
from lmpy.storage import fields, files

from .test_loaded_fits import DATA, TIMES

TABLE = DATA.assign(t=TIMES.dt.tz_convert("Asia/Tokyo"))
FITS = [
    lm("y ~ a * far + poly(x, k) + ns(w, 2) + scale(z) + weekday(t)", TABLE, env={"k": 2}, vcov="HC2", cluster="g"),
    lm("y ~ a * far + I(x - median(x)) + as.numeric(factor(h)) | g + h + I(z > 0)", TABLE, weights="w"),
    lm("cbind(y, y2) ~ 0 + far + a + cut(x, 2)", TABLE, contrasts={"a": np.eye(3, 2)}, vcov=lmpy.newey_west(1)),
    lm("y ~ x", TABLE, vcov=np.eye(2), subset="rank(z) > 1"),
]
ODD = [None, True, 0, 1, -1, 2, 7, 10**15, 0.0, -1.0, 1e308, "NaN", "", "x", "../x", [], [0], [[]], {}, ["a", "a"]]


@pytest.fixture
def path(tmp_path):
    FITS[0].save(tmp_path / "fit.json")
    return tmp_path / "fit.json"


def test_a_failure_leaves_the_old_file_whole(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        FITS[1].save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_permissions_and_links_stay(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    FITS[1].save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert lmpy.load(path).formula == FITS[1].formula


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_read_only_file_stays():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.json")
        path.parent.chmod(0o777)
        FITS[3].save(path)
        before = path.read_bytes()
        path.chmod(0o444)
        os.seteuid(user or 65534)  # Root may write anything.
        try:
            FITS[3].save(path.with_name("other.json"))
            with pytest.raises(PermissionError, match=r"fit\.json"):
                FITS[3].save(path)
        finally:
            os.seteuid(user)
        assert path.read_bytes() == before


@pytest.mark.parametrize("limit", [100, 600])
def test_too_many_values_are_refused_before_any_text_is_made(path, monkeypatch, limit):
    monkeypatch.setattr(fields, "MAX_FILE_VALUES", limit)
    monkeypatch.setattr(json, "dumps", pytest.fail)
    with pytest.raises(LmpyError, match="too large to save"):
        FITS[0].save(path)


def test_bad_paths(path):
    for odd in (None, 3, b"x", "", "a\0b"):
        for call in (FITS[0].save, lmpy.load):
            with pytest.raises(LmpyError, match="path must be"):
                call(odd)
    with pytest.raises(LmpyError, match="is a folder"):
        FITS[0].save(path.parent)
    for call in (FITS[0].save, lmpy.load):
        with pytest.raises(FileNotFoundError, match=r"gas\.json"):
            call(path.parent / "absent" / "gas.json")
    with pytest.raises(LmpyError, match="env must be"):
        lmpy.load(path, env=3)


def test_a_file_that_is_cut_short(path):
    whole = path.read_bytes()
    for end in [*range(40), *range(40, len(whole) - 2, 211), len(whole) - 2]:
        path.write_bytes(whole[:end])
        with pytest.raises(LmpyError, match="cut short"):
            lmpy.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(b'"version":2', b'"version":3'), "newer format, 3"),
        (lambda text: text.replace(b'"observations":90', b'"observations":89'), "nonsense.*digest"),
        (lambda text: text.replace(b"1e-07", b"NaN"), "nonsense.*not finite"),
        (lambda text: text.replace(b"1e-07", b"1e999"), "nonsense.*not finite"),
        (lambda text: text.replace(b"1e-07", b"9" * 100_000), "nonsense.*20 digits"),
        (lambda text: text.replace(b"Tokyo", b"\xff"), "nonsense.*UTF-8"),
        (lambda text: text.replace(b"1e-07", b"[" * 100_000 + b"]" * 100_000), "nonsense.*deep"),
        (lambda text: text.replace(b"1e-07", b"[" + b"[]," * 1_000_000 + b"0]"), "too large"),
        (lambda text: b'{"' + b'\\"' * 100_000, "cut short"),
        (lambda text: b'{"a": 1}', "not a saved fit"),
        (lambda text: pickle.dumps([1]), "not a saved fit"),
    ],
)
def test_each_fault_is_named(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(LmpyError, match=message):
        lmpy.load(path)


@pytest.mark.parametrize(("module", "limit"), [(files, "MAX_FILE_BYTES"), (fields, "MAX_FILE_VALUES")])
def test_save_refuses_what_load_would(path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1000)
    for call in (lmpy.load, FITS[0].save):
        with pytest.raises(LmpyError, match="too large"):
            call(path)


def test_a_file_may_be_indented(path):
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert lmpy.load(path).coef.equals(FITS[0].coef)


@pytest.mark.parametrize("name", ["dateutil/zone", "../zone", "Nowhere/Town"])
def test_a_zone_is_never_a_path(path, name):
    path.write_bytes(files.encode(json.loads(path.read_text("utf-8").replace("Asia/Tokyo", name))["fit"]))
    with pytest.raises(LmpyError, match="a time zone that this machine knows"):
        lmpy.load(path)


def test_changed_bytes_never_change_the_numbers(path):
    whole, rng = path.read_bytes(), random.Random(0)
    for _ in range(150):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.choice([b"", b"1", b"-", b'"', b"]", rng.randbytes(1)]) + whole[at + 1 :])
        try:
            loaded = lmpy.load(path)
        except LmpyError:
            continue
        loaded.save(path)
        assert path.read_bytes() == whole


def places(value):
    """Every container with a key in it, but only the ends of a list of plain values."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        if isinstance(value, dict) or isinstance(value[key], dict | list) or key in (0, len(value) - 1):
            yield value, key
            yield from places(value[key])


def fuzz(path, text, rng):
    """Change one field and mend the digest. The file is refused, or gives a fit that fails only as lmpy does."""
    fit = json.loads(text)["fit"]
    found = list(places(fit))
    (container, key), (other, its_key) = rng.choice(found), rng.choice(found)
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = rng.choice(ODD) if rng.random() < 0.8 else json.loads(json.dumps(other[its_key]))
    path.write_bytes(files.encode(fit))
    try:
        loaded = lmpy.load(path)
    except LmpyError:
        return False
    with warnings.catch_warnings(action="ignore"):
        for ask in (
            lambda: str(loaded.summary()),
            lambda: loaded.predict(TABLE[:3], "prediction"),
            lambda: loaded.emmeans("a", weights="cells"),
            lambda: loaded.anova(3),
            lambda: loaded.update(". ~ . - far"),
            loaded.fixef,
        ):
            try:
                ask()
            except LmpyError:
                continue
    return True


@pytest.mark.parametrize("number", range(len(FITS)))
def test_nonsense_with_a_right_digest(path, number):
    FITS[number].save(path)
    text, rng = path.read_bytes(), random.Random(number)
    assert sum(fuzz(path, text, rng) for _ in range(80)) < 40


@pytest.mark.parametrize(
    ("number", "keys", "value"),
    [
        (0, ["solution", "shift", 0], 1.0),
        (0, ["solution", "shift", 1], 1e308),
        (2, ["solution", "origins", 0, "value"], 1e308),
        (2, ["solution", "triangle", "values", 0], 0.0),
        (1, ["solution", "observations"], 7),
        (1, ["design", "options", "weights"], None),
        (1, ["absorbed", "counts"], None),
        (3, ["covariance", "sandwiches", 0, "noise"], 1e308),
        (0, ["design", "learned", "statistics", 1, "value", "max"], 1e308),
    ],
)
def test_numbers_that_no_fit_could_have(path, number, keys, value):
    FITS[number].save(path)
    fit = container = json.loads(path.read_bytes())["fit"]
    for key in keys[:-1]:
        container = container[key]
    container[keys[-1]] = value
    path.write_bytes(files.encode(fit))
    with pytest.raises(LmpyError, match="nonsense"):
        lmpy.load(path)


def test_the_manual_names_every_field(path):
    manual = (Path(__file__).parents[2] / "docs/file-format.md").read_text("utf-8")
    named = {word for code in re.findall(r"`([^`\n]+)`", manual) for word in code.split(".")}
    for fit in FITS:
        fit.save(path)
        assert {key for _, key in places(json.loads(path.read_bytes())) if isinstance(key, str)} <= named
