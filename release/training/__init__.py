"""The site and the loads that the wheels' optimisation profile is recorded under.

They share nothing with the benchmark, so that its figures say something about other apps too.
"""
