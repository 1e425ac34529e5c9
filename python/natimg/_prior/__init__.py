"""Pickles from the first release look for two classes here."""
