"""The kinds of target, and how an attempt is sent to each.

A kind is one subclass of `kind.Kind`, listed in `registry.KINDS`. Other code asks that class, and never tests a name.
"""
