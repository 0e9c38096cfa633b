"""The permeability of a segmented image, such as a rock's."""
