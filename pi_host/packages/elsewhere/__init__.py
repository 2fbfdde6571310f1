"""What other agents' own folders hold that no lock does: finding it, and auditing it. None of it is run."""
