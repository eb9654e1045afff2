"""From a `Program` to source, and nothing else. Each framework has a package."""
