"""OpenID Connect: people who sign in through a provider, and CI jobs that publish without a token."""
