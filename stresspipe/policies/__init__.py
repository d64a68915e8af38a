"""Decision rules of a just-in-time adaptive intervention (JITAI).

- `alerts`: when to deliver an intervention, from the predicted probability of a high response.
- `prompts`: when to send an EMA prompt, from the predictive uncertainty.
"""
