"""Calls of the public interface, whose results at the release (176b419) are in stored/release/.

stored/record_release.py made these calls with the release, and test_release_*.py make them again.
A call that is changed no longer matches its record, so leave them as they are. They use only
public names, and none gives a model a blank patch.
"""
