"""The mirror: taking in releases from elsewhere, and offering them to installers. It fetches nothing."""
