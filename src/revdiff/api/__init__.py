"""`evaluate` and `compile`: joins the front ends, the calculus and the back ends."""
