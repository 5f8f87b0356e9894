"""Published experiments on the mouse direction-selective circuit, as protocols that score any continuous circuit."""
