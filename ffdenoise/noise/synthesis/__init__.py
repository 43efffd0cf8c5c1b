"""The scenes and noise on which the `real` models train, made in batches on the training device."""
