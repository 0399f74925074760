"""Partially observable Markov models, and first passage times from models and from sequences."""
