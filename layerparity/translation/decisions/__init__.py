"""A trace holds only under the decisions that Python made while it ran. A program must hold always.

So an importer writes each decision down: a comparison as a guard, and a loop's count as its rounds.

    predicting.py   at which input sizes a decision would come out otherwise
    exploring.py    runs the model at those sizes, where the declared ranges reach them
    needless.py     drops the decisions that no size could change
    merging.py      lays all traces side by side. Where they part it writes a branch, where they
                    repeat a loop, and a decision that always came out alike stays as a guard.

Whether the model trains is one more decision. What none of these explains is refused.
"""
