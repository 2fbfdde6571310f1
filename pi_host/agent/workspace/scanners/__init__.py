"""The scanners that the user has installed, which add findings to reports on packages."""
