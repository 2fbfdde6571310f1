"""Who may do what: tokens, users, organisations, and the package names that each may use."""
