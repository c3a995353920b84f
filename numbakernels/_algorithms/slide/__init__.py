"""The mean, maximum or minimum along one axis, at a cost that does not depend on the window."""
