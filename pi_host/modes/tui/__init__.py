"""`pi` in a terminal. What is finished goes into the scrollback; only what is live is redrawn."""
