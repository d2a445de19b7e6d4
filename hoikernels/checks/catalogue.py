"""All the cases, and all their trials."""

from hoikernels.checks import attention, boxes, dtw, gpnn, graph, lie, lstm, search, transfer
from hoikernels.checks.trial import trials_of

CASES = [
    *lie.CASES,
    *graph.CASES,
    *gpnn.CASES,
    *attention.CASES,
    *boxes.CASES,
    *lstm.CASES,
    *transfer.CASES,
    *dtw.CASES,
    *search.CASES,
]
TRIALS = {trial.name: trial for case in CASES for trial in trials_of(case)}
