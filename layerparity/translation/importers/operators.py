"""What both importers follow when a model computes with a size."""

# The sign of each operator, by the name of its method.
BINARY = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
}
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
# The functions of Python's `math`.
OF_MATH = ("sqrt", "log", "exp", "ceil", "floor")
