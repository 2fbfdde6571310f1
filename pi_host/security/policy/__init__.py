"""Policy files: reading them, and applying their rules. Only the gate may import this folder."""
