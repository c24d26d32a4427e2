"""What the API's client commands share. Nothing here imports a server's libraries, so they start quickly."""
