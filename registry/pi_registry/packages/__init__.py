"""What the registry offers: publishing, review, search, advisories, and who has which release."""
