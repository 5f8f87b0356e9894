"""The shapes of branching cells, their compartments, and the regions in which mechanisms and synapses lie."""
