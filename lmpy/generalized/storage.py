"""The file of a generalised model: its last weighted step, its family, and what it knows of its misfit."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lmpy.covariance.covariance import Covariance
from lmpy.generalized.families import FAMILIES, Family, family_named
from lmpy.generalized.fit import GeneralizedFit, Misfit
from lmpy.generalized.links import LINKS
from lmpy.generalized.response import read_response
from lmpy.storage.designs import m
from lmpy.storage.fields import ANY_NUMBER, TEXT, Field, Reading, choice, instance, integer, optional, record
from lmpy.storage.fits import SOLUTION_FIELDS, fit_record, save_record

NOT_NEGATIVE = ANY_NUMBER.where(lambda x, r: not x < 0, "zero or more")


def _family(r: Reading) -> Family:
    family = family_named(r.type, r.link)
    return family if family.theta is None else replace(family, theta=r.theta, theta_error=r.theta_error)


FAMILY = record(
    Field("type", choice(FAMILIES), "name"),
    Field("link", choice(LINKS), "link.name"),
    Field("theta", ANY_NUMBER.where(lambda x, r: x > 0, "positive"), only_for=["negative.binomial"]),
    Field("theta_error", NOT_NEGATIVE, only_for=["negative.binomial"]),
    build=_family,
)
MISFIT = record(
    Field("deviance", NOT_NEGATIVE),
    Field("loglik", ANY_NUMBER),
    Field("pearson", NOT_NEGATIVE),
    Field("pearson_df", integer(0, lambda r: r.rows.rows)),
    Field("iterations", integer()),
    build=instance(Misfit),
)


def _generalized_fit(r: Reading) -> GeneralizedFit:
    r.require("design", m(r) == 1, "that of one response")
    r.design.specification.read_response = partial(read_response, r.family)
    return GeneralizedFit(
        r.design,
        r.absorbed or r.solution,
        r.solver,
        r.rows,
        family=r.family,
        misfit=r.misfit,
        known_null_deviance=r.null_deviance,
        event=r.event,
    )


GENERALIZED = fit_record(
    SOLUTION_FIELDS,
    [
        Field("family", FAMILY, "fit.family"),
        Field("event", optional(TEXT), "fit.event"),
        Field("misfit", MISFIT, "fit.misfit"),
        Field("null_deviance", NOT_NEGATIVE, "fit.null_deviance"),
    ],
    _generalized_fit,
)


def save_generalized(path: Path, fit: GeneralizedFit, covariance: Covariance) -> None:
    """Write a fit from `glm` or `bigglm`."""
    save_record(path, GENERALIZED, fit.design.specification.function, fit, covariance)
