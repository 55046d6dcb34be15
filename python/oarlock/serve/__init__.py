"""Serves models by the Open Inference Protocol: python -m oarlock.serve [NAME=]MODEL..."""
