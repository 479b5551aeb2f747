"""Owners' approvals. They bind to the submitted commit, and change under its queue's lock."""
