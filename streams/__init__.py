"""Reading Kafka: the faust agents that project platform events."""
