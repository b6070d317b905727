"""The base classes of every estimator, and the interface by which the other folders reach one."""
