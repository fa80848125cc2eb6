"""The code that runs inside a cell: Python 3.7 or later, with numpy and TensorFlow only.

It is sent at run time under the name `tfmatrix_worker`, so its imports are relative. The controller shares `scheme`,
`wire` and `machine`, which must therefore never import TensorFlow.
"""
