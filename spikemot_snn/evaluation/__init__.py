"""Scoring tracks against labels with TrackEval's metrics."""

from spikemot_snn.evaluation.files import evaluate_dataset, evaluate_files
from spikemot_snn.evaluation.scores import Scores, combine
from spikemot_snn.evaluation.sequence import evaluate

__all__ = ["Scores", "combine", "evaluate", "evaluate_dataset", "evaluate_files"]
