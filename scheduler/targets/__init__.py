"""Sending one attempt to an http, queue or exec target."""
