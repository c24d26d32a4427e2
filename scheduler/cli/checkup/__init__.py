"""The checks of `duecourse doctor`."""
