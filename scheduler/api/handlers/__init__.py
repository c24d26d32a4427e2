"""What each route does, a module for each kind of thing. `scheduler.api.routes` lists them."""
