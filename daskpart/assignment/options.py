"""The options that decide an assignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from daskpart.errors import InputError
from daskpart.limits import MAX_PARTS, MAX_TRAINERS, check_integer

METHODS = ("mincut", "random", "range")
DEFAULT_METHOD = "mincut"
DEFAULT_IMBALANCE = 0.03
DEFAULT_SEED = 0


@dataclass(frozen=True)
class AssignOptions:
    parts: int | None = None
    method: str | None = None
    assignment: Any = None
    seed: int = DEFAULT_SEED
    balance: str | Sequence[str] | None = None
    imbalance: float | None = None
    trainers_per_part: int = 1

    def __post_init__(self) -> None:
        if self.parts is not None:
            object.__setattr__(self, "parts", check_integer("--parts", self.parts, 1, MAX_PARTS))
        elif self.assignment is None:
            raise InputError("Say how many parts to make, with --parts.")
        object.__setattr__(self, "seed", check_integer("--seed", self.seed, 0))
        self.check_trainers(self.parts or 1)
        object.__setattr__(self, "trainers_per_part", int(self.trainers_per_part))
        if self.method is not None and self.method not in METHODS:
            raise InputError(f"--method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.method is not None and self.assignment is not None:
            raise InputError("Give either --method or --assignment, not both.")
        if isinstance(self.tolerance, bool) or not isinstance(self.tolerance, Real) or not 0 <= self.tolerance <= 1:
            raise InputError(f"--imbalance is a share from 0 to 1, such as 0.03 for 3%, not {self.imbalance!r}.")
        if not self.cuts and (self.balance is not None or self.imbalance is not None):
            raise InputError("--balance and --imbalance steer --method mincut, and would have no effect here.")
        if self.imbalance is not None:
            object.__setattr__(self, "imbalance", float(self.imbalance))
        if self.seed != DEFAULT_SEED and self.method == "range":
            raise InputError(f"--seed {self.seed} has no effect, as --method range is not random. Leave out --seed.")
        for name in self.balance_names or ():
            if name not in ("nodes", "edges") and not name.startswith("mask:"):
                raise InputError(f"--balance takes nodes, edges and mask:NAME, separated by commas, not {name!r}.")

    def check_trainers(self, parts: int) -> None:
        check_integer(f"With {parts} parts, --trainers-per-part", self.trainers_per_part, 1, MAX_TRAINERS // parts)

    @property
    def cuts(self) -> bool:
        """Whether min-cut runs: for the parts, or for the trainers inside given parts."""
        if self.assignment is not None:
            return self.trainers_per_part > 1
        return (self.method or DEFAULT_METHOD) == "mincut"

    @property
    def tolerance(self) -> float:
        return DEFAULT_IMBALANCE if self.imbalance is None else self.imbalance

    @property
    def balance_names(self) -> list[str] | None:
        if self.balance is None:
            return None
        names = self.balance if isinstance(self.balance, list | tuple) else str(self.balance).split(",")
        return list(dict.fromkeys(str(name).strip() for name in names)) or [""]
