"""The commands for trust, policy, signatures and audits."""
