"""What can be held against a package: advisories, recalls and other findings."""
