"""The last resort: a call that can't be compiled is made by Python, at run time.

What such a call gives and does is not known beforehand. It is learnt from the call itself, and kept in a `Profile`.
A version holds only for what has been learnt, and a call that does anything else raises a `Miss`. Then the `Session`
undoes what native code has written, another version is compiled, and that runs from the start. It takes the results
of the calls so far from a journal, so each happens once.

While compiling, a `Rehearsal` runs the Core so far, and so one compilation learns of most calls.
"""
