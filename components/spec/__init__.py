"""A cluster's settings: their models and defaults, and the code that loads and checks them."""
