"""Transforms in tonic's style, on the tracker's own kernels. None of them needs tonic or changes its input."""

from spikemot_snn.transforms.base import Compose
from spikemot_snn.transforms.filters import DropHotPixels, Rectify, find_hot_pixels
from spikemot_snn.transforms.geometry import Crop, FlipLR, FlipUD, RandomCrop, ScaleTime
from spikemot_snn.transforms.patches import ToSearchVoxels, ToTemplateVoxels, context_regions, crop_voxels
from spikemot_snn.transforms.pictures import ToEventFrame, ToIntervalFrame, event_frame, interval_frame
from spikemot_snn.transforms.voxels import ToEventVoxel

__all__ = [
    "Compose",
    "Crop",
    "DropHotPixels",
    "FlipLR",
    "FlipUD",
    "RandomCrop",
    "Rectify",
    "ScaleTime",
    "ToEventFrame",
    "ToEventVoxel",
    "ToIntervalFrame",
    "ToSearchVoxels",
    "ToTemplateVoxels",
    "context_regions",
    "crop_voxels",
    "event_frame",
    "find_hot_pixels",
    "interval_frame",
]
