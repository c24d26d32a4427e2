"""The SQL of the streams role. The caller owns the transaction."""
