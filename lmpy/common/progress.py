"""Progress bars, which appear only on a terminal or in a notebook, and only for a long run."""

import sys
from typing import Any

DELAY = 1.0  # Seconds.


def bar_options(description: str, wanted: bool) -> dict[str, Any]:
    """Return tqdm's options. The bar is hidden unless it is `wanted` and the output is a terminal or notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return {"desc": description, "disable": not (wanted and watched), "delay": DELAY, "leave": False}


def progress_bar(description: str, unit: str, wanted: bool, total: int | None = None) -> Any:
    """Return a bar that counts in `unit`, for use in a `with` block."""
    from tqdm import tqdm  # A fit in memory never needs it.

    return tqdm(total=total, unit=f" {unit}", unit_scale=unit == "rows", **bar_options(description, wanted))
