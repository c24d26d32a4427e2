"""The `commands` role: reading commands from Kafka, and applying each once."""
