"""The whole runtime on Trio's virtual clock, under faults, checked against a model.

One seed decides everything: the plan, each agent's choices, each fault and the order of tasks.
"""
