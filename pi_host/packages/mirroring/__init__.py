"""`pi registry mirror`: fetching releases from their own sources, and uploading them to a registry."""
