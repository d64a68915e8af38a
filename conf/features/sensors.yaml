# Detection features: current sensor values and sliding-window statistics, with optional blocks.
_target_: stresspipe.steps.features.extraction.Features
sensors: true
current: true
window_minutes: 15
today: none
yesterday: none
sleep: false
survey: false
context: false
last_label: false
answers: false
routine: false
physiology: false
absolute_physiology: true
extra: []
