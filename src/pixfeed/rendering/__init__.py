"""Carries plans out: from stored samples to finished pixels."""
