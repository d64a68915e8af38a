_target_: my_factors.NearestCentroid
temperature: 10
