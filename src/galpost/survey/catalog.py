"""The result of `predict` or `fit`."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ..core.mixtures import Mixtures
from ..core.posterior import Posterior
from ..core.quantities import Quantity


class Catalog:
    """One row for each input row, with the full posteriors behind the summaries."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    @property
    def provenance(self) -> dict[str, Any]:
        """How the catalogue was made."""
        return dict(json.loads(self.table.schema.metadata[b"galpost"]))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> np.ndarray:
        return np.asarray(self.table[column])

    def posterior(self, object_id: str | int) -> Posterior:
        """Return one galaxy's joint posterior."""
        row = pyarrow.compute.index(self.table["object_id"], str(object_id)).as_py()
        axes = tuple(Quantity(**axis) for axis in self.provenance["axes"])
        return Posterior(
            Mixtures.unpack(axes, np.array([self.table["posterior"][row].as_py()])), str(object_id)
        )
