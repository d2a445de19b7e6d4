"""What the three estimators share: the training loop, checkpoints and stored runs."""
