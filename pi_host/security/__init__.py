"""Trust, signatures, policy, the sandbox and audits."""
