"""What authors test their packages with."""
