"""Three numbers, one for each axis."""

Vector = tuple[float, float, float]
Triple = tuple[int, int, int]  # also three switches
ZERO: Vector = (0.0, 0.0, 0.0)
