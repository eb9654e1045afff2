"""Finding where two models compute different things, from a trace of each.

In the order in which they are used:

    tracing, storing    a run becomes a graph, which can be kept in a recording
    nodes               what a graph is made of
    layouts, likeness   whether two arrays hold the same values, however they are laid out
    sharing             the values that two runs have in common, and the nodes lost past those
    alignment           the same for a run that can be patched, kept up to date as it is
    candidates          the values of one run that might stand for those of the other
    patching            activation patching: whether such a value makes the runs agree again
    cuts, stored        the first value, or the first weights, for which it does
    regions             the operations on each side that lead up to a cut
"""
