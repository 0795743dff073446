"""Records how a run's data differs from the published data."""

from typing import NamedTuple


class DataDeparture(NamedTuple):
    """One difference. `result.json` stores its fields in `departure_records`, and its text in `departures`."""

    dataset: str
    split: str
    description: str

    def __str__(self) -> str:
        return f"{self.dataset} ({self.split}): {self.description}"
