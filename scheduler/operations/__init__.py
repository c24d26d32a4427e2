"""Changes and enquiries that span tables. Each runs in its caller's transaction."""
