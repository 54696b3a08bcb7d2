"""Which rank holds which parts."""

from dataclasses import dataclass

from daskpart.errors import InputError


@dataclass(frozen=True)
class Placement:
    """With more ranks than parts, consecutive ranks are the trainers of one part. With fewer, each takes several."""

    num_parts: int
    rank: int = 0
    num_ranks: int = 1

    def __post_init__(self) -> None:
        if self.num_ranks > self.num_parts and self.num_ranks % self.num_parts:
            raise InputError(
                f"{self.num_ranks} ranks cannot share {self.num_parts} parts evenly. "
                f"Start at most {self.num_parts} ranks, or a multiple of that."
            )

    @property
    def trainers(self) -> int:
        """For each part."""
        return max(1, self.num_ranks // self.num_parts)

    @property
    def team(self) -> range:
        """The ranks, this one among them, that hold each part once and serve each other."""
        return range(self.rank % self.trainers, self.num_ranks, self.trainers)

    @property
    def own_parts(self) -> range:
        return self.parts_of(self.rank)

    def parts_of(self, rank: int) -> range:
        place, places = rank // self.trainers, len(self.team)
        return range(place * self.num_parts // places, (place + 1) * self.num_parts // places)
