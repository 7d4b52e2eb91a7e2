"""Other libraries, each set up outside the timed call and used in its fastest way."""
