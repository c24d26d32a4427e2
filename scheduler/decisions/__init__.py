"""Pure decisions: definitions, state and the time go in, a plan comes out."""
