"""From a live model to a `Program`, and nothing else. Each framework has a package."""
