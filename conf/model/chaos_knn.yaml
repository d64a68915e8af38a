# k-nearest-neighbour forecaster in the reconstructed phase space (Li et al., equation 16).
_target_: stresspipe.models.forecasters.chaos_knn.ChaosNeighbours
neighbours: 5
