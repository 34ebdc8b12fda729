"""What the families share that learn a vocabulary and two networks from scratch."""
