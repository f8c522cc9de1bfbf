"""Pictures and videos of events and boxes."""

from spikemot_snn.drawing.pictures import draw_boxes, draw_counts, draw_events, enlarge
from spikemot_snn.drawing.video import check_video_path, write_video

__all__ = ["check_video_path", "draw_boxes", "draw_counts", "draw_events", "enlarge", "write_video"]
