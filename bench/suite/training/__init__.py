"""Training steps: a loss, its gradient and an update."""
