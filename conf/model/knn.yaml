# k-nearest neighbours (k-NN).
_target_: stresspipe.models.classical.NearestNeighbours
neighbours: 5
