"""Learning an embedding from the corpus alone."""

from gpu_utd.training.trainer import Trained, train, training_summary

__all__ = ["Trained", "train", "training_summary"]
