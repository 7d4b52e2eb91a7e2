"""Other libraries' interfaces on torchops kernels. Import the one that you need."""
