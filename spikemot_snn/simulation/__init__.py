"""Events from pictures: a sensor model, and the scenes and footage to point it at."""
