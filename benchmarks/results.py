"""What was measured, and how it stands against the target."""

from dataclasses import dataclass

from benchmarks.case import Target


@dataclass(frozen=True)
class PeerResult:
    name: str
    same_job: bool
    seconds: float | None  # None if it raised
    problem: str | None  # how its answer differs, or what it raised


@dataclass(frozen=True)
class Result:
    op: str
    case: str
    seconds: float
    peers: list[PeerResult]
    target: Target | None
    headline: bool
    peak_bytes: int | None

    @property
    def fastest_peer(self) -> tuple[str, float] | None:
        """A peer whose answer differs still counts: leaving it out could only flatter us."""
        timed = [(p.name, p.seconds) for p in self.peers if p.same_job and p.seconds is not None]
        return min(timed, key=lambda pair: pair[1], default=None)

    @property
    def yardstick(self) -> tuple[str, float] | None:
        if self.target is None or self.target.against is None:
            return self.fastest_peer
        for peer in self.peers:
            if peer.name == self.target.against and peer.seconds is not None:
                return peer.name, peer.seconds
        return None

    @property
    def speedup(self) -> float | None:
        return self.yardstick[1] / self.seconds if self.yardstick else None

    @property
    def share_of_target(self) -> float | None:
        """1 or more meets the target. None if there is no target, or its yardstick is missing."""
        if self.target is None or self.speedup is None:
            return None
        factor = self.target.factor
        return self.speedup * factor if self.target.at_most else self.speedup / factor

    @property
    def met(self) -> bool | None:
        return None if self.share_of_target is None else self.share_of_target >= 1
