"""Runs on disk. docs/file-format.md describes the file."""
