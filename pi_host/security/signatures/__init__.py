"""Making signatures, and finding out who signed something."""
