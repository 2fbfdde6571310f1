"""Finding extensions, remembering what they declare, and calling them."""
