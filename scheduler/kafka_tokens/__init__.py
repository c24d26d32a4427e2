"""Access tokens for Kafka's SASL mechanism `OAUTHBEARER`."""
