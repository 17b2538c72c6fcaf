"""Decides whether the app may have several processes, threads and a fork.

An app is written for one process, imported there, with one thread or one event loop. Each freedom
beyond that is used only if the audit finds nothing against it, and doubt counts as a finding.

`audit` runs where the app is, and gives findings. `verdict` turns them and the settings into the
plan, and is all that the supervisor imports.
"""
