"""`land`: the queue's steps for one branch at a time, onto a branch of this repository."""
