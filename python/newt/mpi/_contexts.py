"""Contexts: the numbers that keep the messages of a rank's communicators apart."""

WORLD, SELF, CHECKPOINTS = range(3)
# No communicator of this rank has this context or a higher one. A new one takes the highest among its ranks.
next_free = 3
