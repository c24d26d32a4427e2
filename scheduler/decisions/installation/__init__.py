"""Decisions about the installation as a whole: its shared settings and its clock."""
