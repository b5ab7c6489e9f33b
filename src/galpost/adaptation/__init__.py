"""Fitting a trained model to a new survey: labels, injection, fine-tuning and calibration."""
