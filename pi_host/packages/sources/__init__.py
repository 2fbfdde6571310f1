"""Where artefacts come from: one protocol, and a file for each kind of source."""
