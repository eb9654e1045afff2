"""From a `Program` to a framework's source. `keras/` and `pytorch/` each hold one `Dialect`.

table.py      one rule for each operation, which prints it as code
operands.py   the tensors and numbers that a rule is given
steps.py      one step through its rule
calls.py      all steps of a scope, as the statements of a class
tables.py     the constants that go in a file
text.py       the parts of model.py that are alike in every framework
port.py       the whole: source, and a model built from it that holds the weights
"""
