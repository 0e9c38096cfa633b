"""A smectic, with the free energy of Brazovskii."""
