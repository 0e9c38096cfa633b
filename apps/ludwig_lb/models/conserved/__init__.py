"""What all conserved fields share: the Cahn-Hilliard equation, and its force on the fluid."""
