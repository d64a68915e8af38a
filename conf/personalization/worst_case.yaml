# Group distributionally robust optimisation (group DRO), with participants as the groups.
_target_: stresspipe.models.personalization.GroupDro
rounds: 3
step: 0.5
