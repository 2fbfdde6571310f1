"""An author's path: scaffolding, checking, packing and publishing a package."""
