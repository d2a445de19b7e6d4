"""`hoikernels actions`."""
