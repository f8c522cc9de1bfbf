"""Pairs of a template and a search region, positive and negative (section 3.4 of the SpikeMOT paper)."""

from typing import NamedTuple

import torch
from torch import Tensor

POSITIVE, SAME_CLASS, OTHER_CLASS, BACKGROUND = range(4)
"""What a search region is cut around: the template's own object, another one, or none."""
PAPER_SHARES = (0.5, 0.25, 0.125, 0.125)
_CLEAR, _HIDDEN = 0.5, 0.2


class Pairs(NamedTuple):
    """Each field starts `[clip, pair]`. Boxes are centre x, centre y, width and height."""

    kind: Tensor
    """An index into the shares. A kind that a clip cannot supply becomes the background."""
    template_time: Tensor
    template: Tensor
    search_time: Tensor
    search: Tensor
    target: Tensor
    """The template's own object at the search time."""
    seen: Tensor
    """How visible that is; zero if it has no label."""
    usable: Tensor
    """False for a clip without objects, and where the search time has no label at all: it may lie outside them."""

    def present(self, reach: Tensor) -> Tensor:
        """Whether the object can be seen, within `reach` of the search region's middle."""
        return ((self.target - self.search)[..., :2].abs() <= reach).all(-1) & (self.seen > _HIDDEN)


def sample_pairs(
    boxes: Tensor, visibility: Tensor, classes: Tensor, count: int, size: int, shares: tuple[float, ...] = PAPER_SHARES
) -> Pairs:
    """Draw `count` pairs from each clip's `[clip, time, object]` labels. Search regions are off-centre at random."""
    clips, times, objects = visibility.shape
    device, clip = boxes.device, torch.arange(clips, device=boxes.device)[:, None]

    def uniform(*shape: int) -> Tensor:
        return torch.rand(clips, count, *shape, device=device)

    clear = visibility > _CLEAR
    time, own = torch.unravel_index((uniform(times * objects) * clear.flatten(1)[:, None]).argmax(-1), (times, objects))
    later = (time + 1 + (uniform() * (times - 1)).long()) % times
    kind = torch.bucketize(uniform(), torch.tensor(shares, device=device).cumsum(0)[:-1])
    alike = classes[:, None] == classes[clip, own][..., None]
    rivals = (
        clear[clip, later]
        & (alike == (kind == SAME_CLASS)[..., None])
        & (torch.arange(objects, device=device) != own[..., None])
    )
    kind = torch.where((kind != POSITIVE) & ~rivals.any(-1), BACKGROUND, kind)
    template, target, seen = boxes[clip, time, own], boxes[clip, later, own], visibility[clip, later, own]
    anywhere = torch.cat([uniform(2) * size, template[..., 2:]], -1)
    rival = boxes[clip, later, (uniform(objects) * rivals).argmax(-1)]
    search = torch.where(kind[..., None] == BACKGROUND, anywhere, rival)
    search = torch.where(kind[..., None] == POSITIVE, torch.where(seen[..., None] > 0, target, template), search)
    usable = clear[clip, time, own] & (visibility[clip, later] > 0).any(-1)
    return Pairs(
        kind, time, _jitter(template, 0.05 * uniform(1), 0.07 * uniform(1), 0), later,
        _jitter(search, 0.04 + 0.26 * uniform(1), 0.15 * uniform(1), 6), target, seen, usable,
    )  # fmt: skip


def _jitter(boxes: Tensor, shift: Tensor, scale: Tensor, floor: float) -> Tensor:
    noise, sizes = torch.randn_like(boxes), boxes[..., 2:]
    return torch.cat(
        [boxes[..., :2] + noise[..., :2] * shift * (sizes + floor), sizes * (noise[..., 2:] * scale).exp()], -1
    )
