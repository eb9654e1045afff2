"""From a torch module to Keras source, by way of a `Program` in the vocabulary's terms.

    importers/   run a framework's model, and give its program
    ir/          the program: how it is built, verified, printed and stored
    passes/      what every direction does to a program, and to the lines written from it
    writers/     print each step as a line of a framework's code

`draft.py` takes one module through all four. `translating.py` checks the result and keeps it.
"""
