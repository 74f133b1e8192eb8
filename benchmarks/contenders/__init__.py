"""The code that is measured: one module per library, run in that library's own environment.

Outside those modules only the standard library is imported up front, so start-up costs are the contender's own.
"""
