"""People's sign-in through an OpenID Connect provider."""
