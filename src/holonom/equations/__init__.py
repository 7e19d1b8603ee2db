"""From a model to symbols. A part states its geometry once; every derivative is taken by CasADi."""
