"""Which files are copies that were written for other agents. They are neither loaded here, nor trusted."""
