"""From a torch module to Keras source, by way of a `Program` in the vocabulary's terms.

    importers/   run a framework's model, and give a trace of each run
    decisions/   which runs to make, and how their traces become one program with branches and loops
    ir/          the program: how it is built, verified, printed and stored
    passes/      what every direction does to a program, and to the lines written from it
    writers/     print each step as a line of a framework's code

`draft.py` takes one module through all five. `translating.py` checks the result and keeps it.
"""
