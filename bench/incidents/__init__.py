"""Loads on which automatic sizing could do harm, each beside a fixed setting."""
