"""Writes a data set as RecordIO or tar shards."""
