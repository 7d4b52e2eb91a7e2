"""Answer checks. Each returns None for a right answer, or says what is wrong with it."""
