"""`pi-host hook run`: the hooks of one package, on an event of whichever agent started it."""
