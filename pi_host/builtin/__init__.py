"""Plugins that ship with the host. They use only the SDK, like anyone else's."""
