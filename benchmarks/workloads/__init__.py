"""The inputs that the suites time."""
