"""Datasets that read files of one format or layout each."""
