"""The registry over HTTP: the index, uploads, the JSON API and the gallery."""
