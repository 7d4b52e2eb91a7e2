"""What each op computes, written as plainly as possible and sharing no code with it."""
