"""JavaScript and TypeScript. `reader` is the way in."""
