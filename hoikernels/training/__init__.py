"""What the three estimators share: their base, the training loop, checkpoints and stored runs."""
