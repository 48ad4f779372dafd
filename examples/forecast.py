"""How many will fly next year? A trend and a season from a column of dates, and a forecast from them."""

import numpy as np
import pandas as pd

from lmpy import datasets, dwtest, lm, model_table, newey_west

airline = datasets.load("airline")
next_year = pd.DataFrame({"date": pd.date_range("1961-01-01", periods=12, freq="MS")})


def years(date):
    return date.year - 1949 + (date.month - 1) / 12


# The seasonal swing grows with the trend, so it is the logarithm that is a trend plus a season.
straight = lm("log(passengers) ~ years(date) + month(date)", airline, env={"years": years})
print("One month's error is like the last, so the usual standard errors would be too small:")
print(dwtest(straight, order_by="date"))

errors = newey_west(12, time="date")
curved = straight.update(". ~ . + I(years(date)^2)", vcov=errors)

print("\nThe forecast, in thousands of passengers:\n")
forecast = np.exp(curved.predict(next_year, interval="prediction"))
print(forecast.set_axis(next_year["date"]).round())
curved.plot_fit(newdata=next_year, interval="prediction").savefig("forecast.png")

print()
print(
    model_table(
        {"Straight": straight, "Curved": curved},
        drop=["(Intercept)", "month(date)"],
        labels={"years(date)": "Years", "I(years(date)^2)": "Years squared"},
        vcov=errors,
        digits=4,
        caption="Growth in passengers, allowing for the month",
    )
)
