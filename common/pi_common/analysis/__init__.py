"""What a package does, as far as reading its files can tell. Nothing here runs a package's code."""
