"""How results stand against true values, or against each other, as numbers."""
