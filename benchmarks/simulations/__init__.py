"""A corpus at the sizes that people really run: values and gradients, on one thread and on all, against JAX.

The file is as `benchmarks.corpus` describes, and a case also has `large()`, which makes the arguments that are timed.

Python is too slow to be the reference at those sizes. So a program's JAX port is held against Python at the small
sizes, and at the large ones our value and gradient are held against the port's, element by element. Without a port's
answer, our value is held against Python at the small sizes, and the large gradient against central
differences of our value.

Peak memory is the most that one call holds, beside its arguments: ours as the allocator counts it, which sees one
thread's buffers at a time, and JAX's as XLA plans it.
"""
