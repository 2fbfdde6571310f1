"""Where the user's files are, and how they are read and changed."""
