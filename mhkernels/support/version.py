"""The release, which saved files and converted fits record."""

RELEASE = "0.1.0"
