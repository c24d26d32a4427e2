"""The generated contracts of our topics. `python -m schemas.contracts` writes them."""
