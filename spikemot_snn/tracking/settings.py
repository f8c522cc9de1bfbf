"""How tracks start, move, match and end."""

from dataclasses import dataclass
from typing import Any

from spikemot_snn.errors import InputError


def _check_values(settings: Any) -> None:
    for name, value in vars(settings).items():
        if isinstance(value, int | float) and not value >= 0:
            raise InputError(f"{name} must be zero or more, not {value}")


@dataclass(frozen=True)
class FilterSettings:
    """The Kalman filter's noise. Lengths are fractions of a box's size, and times are in seconds."""

    detection_noise: float = 0.045
    """The detector's error at the start. From then on it is measured."""
    estimate_noise: float = 2.6
    """Multiplies the Siamese estimator's own error figure. Raising it trusts the estimator less."""
    size_noise: float = 1.5
    """The same again, for width and height."""
    drift: float = 0.1
    """How fast a template slides off its object. Raising it lets detections correct more."""
    acceleration: float = 1.0
    """Raising it follows turns sooner, and coasts less steadily."""
    growth: float = 0.3
    """The same for width and height."""
    jitter: float = 0.05
    """Motion that no velocity explains."""
    first_speed: float = 2.0
    """How fast a new object may be."""
    damping: float = 6.0
    """The time in which a coasting track loses most of its speed."""
    camera_noise: float = 0.3
    """The error of the camera's measured motion, as a fraction of it."""

    def __post_init__(self) -> None:
        _check_values(self)
        if min(self.detection_noise, self.estimate_noise, self.size_noise, self.damping) <= 0:
            raise InputError("detection_noise, estimate_noise, size_noise and damping must be positive")


@dataclass(frozen=True)
class TrackSettings:
    """The matcher, and a track's life."""

    siamese: bool = True
    """False leaves the filter to move boxes alone, and confirms every pair."""
    camera: bool = True
    """Measure the camera's motion on the background, and move every track with it."""
    matcher: str = "fused"
    """`paper` assigns by Hausdorff distance, then lets the estimator veto. `fused` weighs both in one assignment."""
    min_hits: int = 2
    """Detections in a row that start a track."""
    sure_score: float = 0.75
    """A detection with this score starts a track at once."""
    start_score: float = 0.55
    """Weaker detections only continue tracks."""
    crowded_hit: float = 0.25
    """What a detection counts for while it lies on an older track, whose double it may be."""
    max_misses: int = 100
    """Detector frames without a detection that end a track."""
    probation: int = 10
    """A track with fewer detections coasts, and is remembered, for less time in proportion."""
    forget_us: int = 5_000_000
    """A track also ends this long after its last detection."""
    gate: float = 2.5
    """How far a detection may lie from a track, in standard deviations. Raising it joins more."""
    appearance: float = 0.25
    """The weight of the estimator's verdict beside the distance."""
    confirm: float = 0.5
    """The confidence at which the estimator confirms a pair, and supports a track that has no detection."""
    coast_us: int = 300_000
    """How long after a missed detection a supported track is still reported."""
    hidden_us: int = 300_000
    """The same for a track behind another object."""
    min_quality: float = 0.5
    """Tracks whose detections have scored less of late are not reported."""
    refresh: float = 0.25
    """How much of a template each detection replaces."""
    estimate_every: int = 2
    """The estimator searches after every so many slices; the filter moves the boxes between."""
    max_searches: int = 32
    """The most tracks in one round of searches. More take turns."""
    peer_extrapolates: bool = True
    """Between detections, a peer's boxes go on at their last speed. False holds them still."""
    filter: FilterSettings = FilterSettings()

    def __post_init__(self) -> None:
        _check_values(self)
        for name in ("start_score", "crowded_hit", "confirm", "min_quality", "refresh"):
            if getattr(self, name) > 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        if self.matcher not in ("fused", "paper"):
            raise InputError(f"the matcher must be fused or paper, not {self.matcher!r}")
        if min(self.min_hits, self.max_misses, self.estimate_every, self.max_searches, self.forget_us) < 1:
            raise InputError("min_hits, max_misses, estimate_every, max_searches and forget_us must be at least 1")


PAPER_MATCHER = TrackSettings(
    matcher="paper",
    camera=False,
    min_hits=3,
    crowded_hit=1.0,
    probation=0,
    max_searches=2**31,
    sure_score=float("inf"),
    refresh=1.0,
    estimate_every=1,
)
"""Sections 3.3 and 5.3.3 of the SpikeMOT paper."""
