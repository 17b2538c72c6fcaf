"""Measure forebay beside other Python servers. See README.md."""
