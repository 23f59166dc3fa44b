"""The task queue and the task kinds, on which `ImageWriter` builds.

The code that commits the results of tasks uses `ImageWriter`, and is in `task_handlers`.
"""
