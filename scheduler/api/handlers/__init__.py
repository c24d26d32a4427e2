"""What each route does, in a module for each kind of thing. `scheduler.api.routes` lists them."""
