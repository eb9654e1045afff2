"""From a torch module to Keras source. `importing` makes a `Program`, and `writing` its text."""
