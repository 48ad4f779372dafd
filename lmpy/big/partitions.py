"""A Dask DataFrame as a source, whose partitions are reduced in parallel."""

import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

from lmpy.big.sources import Source, T
from lmpy.common.progress import bar_options, progress_bar
from lmpy.data.convert import is_instance

# The results that one Dask task merges.
FAN_IN = 8


def _merge_all(*results: T) -> T:
    return reduce(lambda a, b: a.merge(b), results)


class Dask(Source):
    """The work goes to the partitions, wherever Dask's scheduler has them, and the results merge as a tree."""

    def first(self, columns: list[str], work: Callable[[Any], T]) -> T | None:
        return sys.modules["dask"].delayed(work)(next(self.chunks(columns))).compute()

    def fold(self, columns: list[str], work: Callable[[Any], T], purpose: str) -> T | None:
        from tqdm import tqdm
        from tqdm.dask import TqdmCallback

        delayed = sys.modules["dask"].delayed
        partitions = level = list(map(delayed(work), self.chunks(columns)))
        while len(level) > 1:
            level = [delayed(_merge_all)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        client = getattr(sys.modules["dask.base"].get_scheduler(), "__self__", None)
        if is_instance(client, "distributed", "Client"):
            return self._on_cluster(client, partitions, level[0], purpose)
        with TqdmCallback(tqdm_class=tqdm, **bar_options(purpose, self.progress)):
            return level[0].compute()

    def _on_cluster(self, client: Any, partitions: list[Any], total: Any, purpose: str) -> Any:
        """A cluster calls no callbacks, so the bar follows each partition's future."""
        *futures, result = client.compute([*partitions, total])
        completed = sys.modules["distributed"].as_completed(futures, loop=client.loop)
        del futures  # A worker keeps a result for as long as its future lives.
        with progress_bar(purpose, "partitions", self.progress, len(partitions)) as bar:
            for future in completed:
                if future.status == "error":
                    future.result()
                bar.update()
        return result.result()
