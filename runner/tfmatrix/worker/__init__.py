"""The code that runs inside a cell: Python 3.7 or later, with numpy and TensorFlow only.

It is sent at run time under the name `tfmatrix_worker`, so its imports are relative. `server` takes jobs, and hands
each to a module of `tasks`. Most tasks work on a `Trial`, which is a case from one of the `loaders`, run by one of the
`runners`.
"""
